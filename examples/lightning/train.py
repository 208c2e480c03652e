"""Fit y = 3x. The Trainer takes its numbers of nodes and devices from the job."""

import argparse
import os
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader, TensorDataset


class Line(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(1, 1, bias=False)

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        x, y = batch
        return torch.nn.functional.mse_loss(self.layer(x), y)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.5)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=3)
    epochs = parser.parse_args().epochs
    last = Path(os.environ["SLURMRUN_OUTPUT_DIR"], "last.ckpt")
    trainer = lightning.Trainer(
        strategy="ddp",
        max_epochs=epochs,
        callbacks=[ModelCheckpoint(last.parent, save_last=True)],
        logger=False,
        enable_progress_bar=False,
    )
    x = torch.linspace(-1, 1, 512).unsqueeze(1)
    model = Line()
    trainer.fit(model, DataLoader(TensorDataset(x, 3 * x), batch_size=8), ckpt_path=last if last.exists() else None)
    launcher = type(trainer.strategy.cluster_environment).__name__
    print(f"rank {trainer.global_rank} of {trainer.world_size} in {launcher}: slope {model.layer.weight.item():.2f}")


if __name__ == "__main__":
    main()
