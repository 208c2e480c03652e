#!/bin/bash
#SBATCH --job-name=qwen3-8b
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gres=npu:8
#SBATCH --mem=0
#SBATCH --exclusive
#SBATCH --time=1-00:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#
# Rendered by slurmrun. It needs nothing but Slurm and bash: submit it with sbatch.
# First comes what the job does, then its settings, then the functions that run it.
#
# Quoted text is meant as it stands, and functions are called by computed names.
# shellcheck disable=SC1003,SC1111,SC1112,SC2015,SC2016,SC2034,SC2088,SC2119,SC2120,SC2154,SC2209,SC2317,SC2329

job::environment() {
    export PYTHONUNBUFFERED=1
    export HCCL_CONNECT_TIMEOUT=3600
    export HYDRA_FULL_ERROR=1
    export RAY_DEDUP_LOGS=0
    export RAY_EXPERIMENTAL_NOSET_ASCEND_RT_VISIBLE_DEVICES=1
    export HCCL_HOST_SOCKET_PORT_RANGE=auto
    export HCCL_NPU_SOCKET_PORT_RANGE=auto
    export HCCL_EXEC_TIMEOUT=3600
    export HCCL_ASYNC_ERROR_HANDLING=0
    export TASK_QUEUE_ENABLE=1
}

stage::data() {
    sr::need_path "$sr_dataset" dataset
    program::verl_data "$sr_dataset" "$sr_shared_data"
}

stage::evaluate-base() {
    scores::forget base
    models::need_weights
    shared::need data
    verl::train scores::capture python3 -m verl.trainer.main_ppo \
        actor_rollout_ref.actor.entropy_coeff=0 \
        actor_rollout_ref.actor.entropy_from_logits_with_chunking=True \
        actor_rollout_ref.actor.fsdp_config.entropy_from_logits_with_chunking=True \
        actor_rollout_ref.actor.fsdp_config.forward_prefetch=True \
        actor_rollout_ref.actor.fsdp_config.optimizer_offload=False \
        actor_rollout_ref.actor.fsdp_config.param_offload=False \
        actor_rollout_ref.actor.fsdp_config.use_torch_compile=False \
        actor_rollout_ref.actor.kl_loss_coef=0.001 \
        actor_rollout_ref.actor.kl_loss_type=low_var_kl \
        actor_rollout_ref.actor.optim.lr=1e-6 \
        actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=10 \
        actor_rollout_ref.actor.ppo_mini_batch_size=64 \
        actor_rollout_ref.actor.strategy=fsdp \
        actor_rollout_ref.actor.use_kl_loss=True \
        actor_rollout_ref.actor.use_torch_compile=False \
        actor_rollout_ref.model.enable_gradient_checkpointing=True \
        actor_rollout_ref.model.path="$(hydra::text "$sr_model")" \
        actor_rollout_ref.model.use_remove_padding=True \
        actor_rollout_ref.ref.entropy_from_logits_with_chunking=True \
        actor_rollout_ref.ref.fsdp_config.entropy_from_logits_with_chunking=True \
        actor_rollout_ref.ref.fsdp_config.forward_prefetch=True \
        actor_rollout_ref.ref.fsdp_config.param_offload=True \
        actor_rollout_ref.ref.fsdp_config.use_torch_compile=False \
        actor_rollout_ref.ref.log_prob_micro_batch_size_per_gpu=32 \
        actor_rollout_ref.ref.use_torch_compile=False \
        actor_rollout_ref.rollout.checkpoint_engine.update_weights_bucket_megabytes=4096 \
        actor_rollout_ref.rollout.gpu_memory_utilization=0.6 \
        actor_rollout_ref.rollout.log_prob_micro_batch_size_per_gpu=32 \
        actor_rollout_ref.rollout.n=5 \
        actor_rollout_ref.rollout.name=vllm \
        actor_rollout_ref.rollout.tensor_model_parallel_size=2 \
        algorithm.adv_estimator=grpo \
        algorithm.use_kl_in_reward=False \
        data.filter_overlong_prompts=True \
        data.max_prompt_length=512 \
        data.max_response_length=1024 \
        data.train_batch_size=256 \
        data.train_files="$(hydra::text "$sr_shared_data/train.parquet")" \
        data.truncation=error \
        data.val_files="$(hydra::text "$sr_shared_data/test.parquet")" \
        hydra.run.dir="$(hydra::text "$sr_logs/hydra")" \
        trainer.default_local_dir="$(hydra::text "$sr_output/checkpoints")" \
        trainer.device=npu \
        trainer.experiment_name=qwen3-8b \
        'trainer.logger=[console]' \
        trainer.n_gpus_per_node=8 \
        trainer.nnodes=1 \
        trainer.project_name=slurmrun \
        trainer.resume_mode=disable \
        trainer.save_freq=20 \
        trainer.test_freq=5 \
        trainer.total_epochs=15 \
        trainer.val_before_train=True \
        trainer.val_only=True || return
    scores::record base verl::read_scores
}

stage::train() {
    if verl::is_finished; then return; fi
    models::need_weights
    shared::need data
    verl::train python3 -m verl.trainer.main_ppo \
        actor_rollout_ref.actor.entropy_coeff=0 \
        actor_rollout_ref.actor.entropy_from_logits_with_chunking=True \
        actor_rollout_ref.actor.fsdp_config.entropy_from_logits_with_chunking=True \
        actor_rollout_ref.actor.fsdp_config.forward_prefetch=True \
        actor_rollout_ref.actor.fsdp_config.optimizer_offload=False \
        actor_rollout_ref.actor.fsdp_config.param_offload=False \
        actor_rollout_ref.actor.fsdp_config.use_torch_compile=False \
        actor_rollout_ref.actor.kl_loss_coef=0.001 \
        actor_rollout_ref.actor.kl_loss_type=low_var_kl \
        actor_rollout_ref.actor.optim.lr=1e-6 \
        actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=10 \
        actor_rollout_ref.actor.ppo_mini_batch_size=64 \
        actor_rollout_ref.actor.strategy=fsdp \
        actor_rollout_ref.actor.use_kl_loss=True \
        actor_rollout_ref.actor.use_torch_compile=False \
        actor_rollout_ref.model.enable_gradient_checkpointing=True \
        actor_rollout_ref.model.path="$(hydra::text "$sr_model")" \
        actor_rollout_ref.model.use_remove_padding=True \
        actor_rollout_ref.ref.entropy_from_logits_with_chunking=True \
        actor_rollout_ref.ref.fsdp_config.entropy_from_logits_with_chunking=True \
        actor_rollout_ref.ref.fsdp_config.forward_prefetch=True \
        actor_rollout_ref.ref.fsdp_config.param_offload=True \
        actor_rollout_ref.ref.fsdp_config.use_torch_compile=False \
        actor_rollout_ref.ref.log_prob_micro_batch_size_per_gpu=32 \
        actor_rollout_ref.ref.use_torch_compile=False \
        actor_rollout_ref.rollout.checkpoint_engine.update_weights_bucket_megabytes=4096 \
        actor_rollout_ref.rollout.gpu_memory_utilization=0.6 \
        actor_rollout_ref.rollout.log_prob_micro_batch_size_per_gpu=32 \
        actor_rollout_ref.rollout.n=5 \
        actor_rollout_ref.rollout.name=vllm \
        actor_rollout_ref.rollout.tensor_model_parallel_size=2 \
        algorithm.adv_estimator=grpo \
        algorithm.use_kl_in_reward=False \
        data.filter_overlong_prompts=True \
        data.max_prompt_length=512 \
        data.max_response_length=1024 \
        data.train_batch_size=256 \
        data.train_files="$(hydra::text "$sr_shared_data/train.parquet")" \
        data.truncation=error \
        data.val_files="$(hydra::text "$sr_shared_data/test.parquet")" \
        hydra.run.dir="$(hydra::text "$sr_logs/hydra")" \
        trainer.default_local_dir="$(hydra::text "$sr_output/checkpoints")" \
        trainer.device=npu \
        trainer.experiment_name=qwen3-8b \
        'trainer.logger=[console]' \
        trainer.n_gpus_per_node=8 \
        trainer.nnodes=1 \
        trainer.project_name=slurmrun \
        trainer.resume_mode=auto \
        trainer.save_freq=20 \
        trainer.test_freq=5 \
        trainer.total_epochs=15 || return
    verl::check_trained
}

stage::export() {
    verl::export || return
    models::check_export --base "$sr_model"
    models::publish
}

stage::evaluate() {
    scores::forget trained
    [[ $sr_checkpoint ]] || scores::lack_model
    models::need_weights
    shared::need data
    verl::train scores::capture python3 -m verl.trainer.main_ppo \
        actor_rollout_ref.actor.entropy_coeff=0 \
        actor_rollout_ref.actor.entropy_from_logits_with_chunking=True \
        actor_rollout_ref.actor.fsdp_config.entropy_from_logits_with_chunking=True \
        actor_rollout_ref.actor.fsdp_config.forward_prefetch=True \
        actor_rollout_ref.actor.fsdp_config.optimizer_offload=False \
        actor_rollout_ref.actor.fsdp_config.param_offload=False \
        actor_rollout_ref.actor.fsdp_config.use_torch_compile=False \
        actor_rollout_ref.actor.kl_loss_coef=0.001 \
        actor_rollout_ref.actor.kl_loss_type=low_var_kl \
        actor_rollout_ref.actor.optim.lr=1e-6 \
        actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=10 \
        actor_rollout_ref.actor.ppo_mini_batch_size=64 \
        actor_rollout_ref.actor.strategy=fsdp \
        actor_rollout_ref.actor.use_kl_loss=True \
        actor_rollout_ref.actor.use_torch_compile=False \
        actor_rollout_ref.model.enable_gradient_checkpointing=True \
        actor_rollout_ref.model.path="$(hydra::text "$sr_model")" \
        actor_rollout_ref.model.use_remove_padding=True \
        actor_rollout_ref.ref.entropy_from_logits_with_chunking=True \
        actor_rollout_ref.ref.fsdp_config.entropy_from_logits_with_chunking=True \
        actor_rollout_ref.ref.fsdp_config.forward_prefetch=True \
        actor_rollout_ref.ref.fsdp_config.param_offload=True \
        actor_rollout_ref.ref.fsdp_config.use_torch_compile=False \
        actor_rollout_ref.ref.log_prob_micro_batch_size_per_gpu=32 \
        actor_rollout_ref.ref.use_torch_compile=False \
        actor_rollout_ref.rollout.checkpoint_engine.update_weights_bucket_megabytes=4096 \
        actor_rollout_ref.rollout.gpu_memory_utilization=0.6 \
        actor_rollout_ref.rollout.log_prob_micro_batch_size_per_gpu=32 \
        actor_rollout_ref.rollout.n=5 \
        actor_rollout_ref.rollout.name=vllm \
        actor_rollout_ref.rollout.tensor_model_parallel_size=2 \
        algorithm.adv_estimator=grpo \
        algorithm.use_kl_in_reward=False \
        data.filter_overlong_prompts=True \
        data.max_prompt_length=512 \
        data.max_response_length=1024 \
        data.train_batch_size=256 \
        data.train_files="$(hydra::text "$sr_shared_data/train.parquet")" \
        data.truncation=error \
        data.val_files="$(hydra::text "$sr_shared_data/test.parquet")" \
        hydra.run.dir="$(hydra::text "$sr_logs/hydra")" \
        trainer.default_local_dir="$(hydra::text "$sr_output/checkpoints")" \
        trainer.del_local_ckpt_after_load=False \
        trainer.device=npu \
        trainer.experiment_name=qwen3-8b \
        'trainer.logger=[console]' \
        trainer.n_gpus_per_node=8 \
        trainer.nnodes=1 \
        trainer.project_name=slurmrun \
        trainer.resume_from_path="$(hydra::text "$sr_output/checkpoints/global_step_$sr_checkpoint")" \
        trainer.resume_mode=resume_path \
        trainer.save_freq=20 \
        trainer.test_freq=5 \
        trainer.total_epochs=15 \
        trainer.val_before_train=True \
        trainer.val_only=True || return
    scores::record trained verl::read_scores
}

job::settings() {
    sr_slug=qwen3-8b
    sr_workdir="$sr_home"/slurmrun
    sr_model="$sr_home"/slurmrun/models/Qwen/Qwen3-8B
    sr_dataset="$sr_home"/slurmrun/datasets/gsm8k
    sr_devices=8
    sr_gres=npu
    sr_tracker=latest_checkpointed_iteration.txt
    sr_checkpoint_every=20
    sr_checkpoints_kept=2
    sr_stages=(data evaluate-base train export evaluate)
    sr_from_train=(train export evaluate)
    sr_shared_stages=(data)
    sr_visibility=private
    sr_saves_last_step=yes
    sr_resumes=yes
    sr_epochs=15
    sr_batch_size=256
    sr_zero_gradient=warn
    sr_when='crash hang node preempt'
    sr_max_restarts=3
    sr_max_attempts=200
    sr_release_time=10
    sr_requeue=auto
    sr_max_excluded=4
    sr_hang_after=1800
    sr_step_pattern='step:[0-9]+ - |Training Progress: +[0-9]+%[^/]*/'
    sr_private_tmp=yes
}

job::stage_settings() {
    sr_all_nodes='' sr_optional='' sr_image='' sr_creates='' sr_inputs=()
    case $1 in
    'data')
        sr_key=5e6ea9cf078e
        sr_image=quay.io/ascend/verl:v0.8.0-cann9.0.0-torch_npu2.9.0.post2-910b-ubuntu22.04-py3.11-vllm
        sr_inputs=("$sr_dataset")
        ;;
    'evaluate-base')
        sr_key=eb84e933ac2f sr_all_nodes=yes sr_optional=yes
        sr_image=quay.io/ascend/verl:v0.8.0-cann9.0.0-torch_npu2.9.0.post2-910b-ubuntu22.04-py3.11-vllm
        ;;
    'train')
        sr_key=709ad08c6923 sr_all_nodes=yes
        sr_image=quay.io/ascend/verl:v0.8.0-cann9.0.0-torch_npu2.9.0.post2-910b-ubuntu22.04-py3.11-vllm
        ;;
    'export')
        sr_key=f9f0b3314cf1
        sr_image=quay.io/ascend/verl:v0.8.0-cann9.0.0-torch_npu2.9.0.post2-910b-ubuntu22.04-py3.11-vllm
        ;;
    'evaluate')
        sr_key=985384acee4f sr_all_nodes=yes sr_optional=yes
        sr_image=quay.io/ascend/verl:v0.8.0-cann9.0.0-torch_npu2.9.0.post2-910b-ubuntu22.04-py3.11-vllm
        ;;
    esac
}

program::verl_data() {
    python3 - "$@" <<'END_OF_PROGRAM'
"""python3 - RAW OUT: write verl's train.parquet and test.parquet from a raw copy of gsm8k or geometry3k."""

import csv
import json
import re
import sys
from pathlib import Path
from typing import Any

import datasets
import pyarrow.parquet as parquet  # type: ignore[import-untyped]

ASK_NUMBER = '\nWork through it one step at a time. End with a line that holds "#### " and the number alone.'
ASK_BOXED = "\nStart with your reasoning, between <think> and </think>. After that, put the answer in \\boxed{}."


def read_file(path: Path) -> Any:
    """Into memory: load_dataset would write a cache in the home directory, and reach for the network."""
    if path.suffix == ".parquet":
        return datasets.Dataset(parquet.ParquetFile(path).read())
    with path.open(encoding="utf-8-sig", newline="") as file:
        if path.suffix == ".csv":
            return datasets.Dataset.from_list(list(csv.DictReader(file)))
        text = file.read().strip()
    rows = json.loads(text) if text.startswith("[") else [json.loads(x) for x in text.split("\n") if x.strip()]
    return datasets.Dataset.from_list(rows)


def read(raw: Path, split: str) -> Any:
    for folder in (raw, raw / "main", raw / "data"):  # never socratic/, which repeats gsm8k's questions
        if (folder / split / "state.json").exists():
            return datasets.load_from_disk(str(folder / split))
        for kind in ("parquet", "jsonl", "json", "csv"):
            if files := sorted(folder.glob(f"{split}.{kind}")) or sorted(folder.glob(f"{split}-[0-9]*.{kind}")):
                return datasets.concatenate_datasets([read_file(file) for file in files])
    raise ValueError(f"it is missing: found no {split}.parquet, .jsonl, .json or .csv there, in main/ or in data/")


def convert_row(row: dict[str, Any], raw: Path, split: str, index: int) -> dict[str, Any]:
    question, answer = row.get("problem", row.get("question")), "" if row["answer"] is None else str(row["answer"])
    if not question or not answer:
        raise ValueError(f"row {index + 1} has an empty question or answer")
    extra = {"split": split, "index": index, "answer": answer, "question": question}
    made: dict[str, Any] = {"ability": "math", "extra_info": extra}
    if "problem" in row:
        images = [{"bytes": (raw / x).read_bytes(), "path": None} if isinstance(x, str) else x for x in row["images"]]
        made.update(data_source="hiyouga/geometry3k", images=images)
        ask = "<image>" * (len(images) - question.count("<image>")) + question + ASK_BOXED  # verl wants a mark each
    elif numbers := re.findall(r"#### (-?[0-9.,]*[0-9])", answer):
        made.update(data_source="openai/gsm8k")
        ask, answer = question + ASK_NUMBER, numbers[-1].replace(",", "")
    else:
        raise ValueError(f"the answer in row {index + 1} has no '#### ' followed by a number")
    reward = {"style": "rule", "ground_truth": answer}
    return {**made, "prompt": [{"role": "user", "content": ask}], "reward_model": reward}


def convert(raw: Path, split: str) -> Any:
    data = read(raw, split)
    columns = set(data.column_names)
    if not len(data):
        raise ValueError("it is empty")
    if columns >= {"prompt", "reward_model"}:
        return data
    known = [x for x in (["problem", "answer", "images"], ["question", "answer"]) if columns >= set(x)]
    if not known:
        raise ValueError(f"unknown columns {sorted(columns)}: need question and answer, or problem, answer and images")
    rows = data.select_columns(known[0]).to_list()
    data = datasets.Dataset.from_list([convert_row(row, raw, split, n) for n, row in enumerate(rows)])
    return data.cast_column("images", datasets.Sequence(datasets.Image())) if "images" in known[0] else data


datasets.disable_progress_bars()
raw, out = (Path(word).resolve() for word in sys.argv[1:])
for split in ("test", "train"):  # train.parquet comes last, so it shows that both are whole
    try:
        if out == raw:
            raise ValueError("the output would overwrite it; name another folder")
        data = convert(raw, split)
        out.mkdir(parents=True, exist_ok=True)
        data.to_parquet(str(out / f".{split}.partial"))
        (out / f".{split}.partial").replace(out / f"{split}.parquet")
    except Exception as error:
        sys.exit(f"cannot prepare the {split} split of {raw}: " + " ".join(str(error).split()))
    print(f"{out / split}.parquet: {len(data)} rows")
END_OF_PROGRAM
}
