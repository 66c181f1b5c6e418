"""Fits a line with ParameterServerStrategy, and goes on from its last checkpoint when it is started again.

It is the chief of the cluster that TF_CONFIG describes. Nothing here knows of Tryst.
"""

import argparse

import tensorflow as tf

SLOPE = 3.0
STEPS_PER_EPOCH = 20


def train(folder: str, epochs: int) -> None:
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver(rpc_layer="grpc")
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        slope = tf.Variable(0.0)
        epoch = tf.Variable(0)
    checkpoints = tf.train.CheckpointManager(tf.train.Checkpoint(slope=slope, epoch=epoch), folder, max_to_keep=2)
    checkpoints.restore_or_initialize()
    print(f"starting after epoch {int(epoch)}", flush=True)

    @tf.function  # type: ignore[untyped-decorator]
    def step() -> None:
        x = tf.random.normal([64])
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(slope * x - SLOPE * x))
        slope.assign_sub(0.01 * tape.gradient(loss, slope))

    while int(epoch) < epochs:
        for _ in range(STEPS_PER_EPOCH):
            coordinator.schedule(step)
        coordinator.join()
        epoch.assign_add(1)
        checkpoints.save()
        print(f"saved epoch {int(epoch)}", flush=True)
    print(f"slope {float(slope):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="for the checkpoints")
    parser.add_argument("--epochs", type=int, default=40)
    options = parser.parse_args()
    train(options.folder, options.epochs)
