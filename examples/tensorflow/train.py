"""Fit one slope to data of which each replica has its own: y = x on the first, y = 2x on the second, and so on."""

import tensorflow as tf

strategy = tf.distribute.MultiWorkerMirroredStrategy()  # reads TF_CONFIG
with strategy.scope():
    slope = tf.Variable(0.0, aggregation=tf.VariableAggregation.MEAN)


def step() -> None:
    replica = tf.distribute.get_replica_context().replica_id_in_sync_group
    x = tf.linspace(-1.0, 1.0, 64)
    y = tf.cast(replica + 1, tf.float32) * x
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((slope * x - y) ** 2)
    slope.assign_sub(tape.gradient(loss, slope))


train = tf.function(lambda: strategy.run(step))
for _ in range(20):
    train()
print(
    f"worker {strategy.cluster_resolver.task_id}, {strategy.num_replicas_in_sync} replicas: slope {slope.numpy():.2f}"
)
