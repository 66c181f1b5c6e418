"""Trains a Keras classifier with ParameterServerStrategy. Nothing here knows of Tryst.

Every task of the cluster runs this script with its own TF_CONFIG: the chief trains, and the others serve. To move to
Tryst, start `tryst worker` on the others instead, with the same TF_CONFIG. run.sh does either on one machine.
"""

import argparse
import math
import time

import keras
import tensorflow as tf

CLASSES = 3
BATCH = 128


def spirals(count: int, seed: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Points on three arms that wind around each other, and the arm of each."""
    arms = tf.range(count) % CLASSES
    radius = tf.random.stateless_uniform([count], [seed, 0], 0.2, 2.0)
    angle = 2 * math.pi * tf.cast(arms, tf.float32) / CLASSES + 2.5 * radius
    angle += tf.random.stateless_normal([count], [seed, 1], stddev=0.15)
    return radius[:, None] * tf.stack([tf.cos(angle), tf.sin(angle)], axis=1), arms


def make_dataset(_: tf.distribute.InputContext) -> tf.data.Dataset:
    return tf.data.Dataset.from_tensor_slices(spirals(6000, seed=1)).shuffle(6000).repeat().batch(BATCH).prefetch(2)


def train(resolver: tf.distribute.cluster_resolver.ClusterResolver, options: argparse.Namespace) -> None:
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        hidden = [keras.layers.Dense(64, activation="relu") for _ in range(2)]
        model = keras.Sequential([keras.Input([2]), *hidden, keras.layers.Dense(CLASSES)])
        optimizer = keras.optimizers.Adam(0.005)
        optimizer.build(model.trainable_variables)
        accuracy = keras.metrics.SparseCategoricalAccuracy()

    def replica_step(points: tf.Tensor, arms: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            logits = model(points, training=True)
            loss = tf.nn.compute_average_loss(tf.nn.sparse_softmax_cross_entropy_with_logits(arms, logits))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        accuracy.update_state(arms, logits)

    step = tf.function(lambda batches: strategy.run(replica_step, args=next(batches)))
    dataset_on_worker = tf.function(lambda: strategy.distribute_datasets_from_function(make_dataset))
    batches = iter(coordinator.create_per_worker_dataset(dataset_on_worker))

    for epoch in range(1, options.epochs + 1):
        began = time.perf_counter()
        accuracy.reset_state()
        for _ in range(options.steps):
            coordinator.schedule(step, args=(batches,))
        coordinator.join()
        rate = options.steps / (time.perf_counter() - began)
        print(f"epoch {epoch}: accuracy {float(accuracy.result()):.3f}, {rate:.0f} steps a second", flush=True)

    points, arms = spirals(3000, seed=2)
    hits = tf.argmax(model(points), axis=1, output_type=tf.int32) == arms
    print(f"accuracy on new points: {float(tf.reduce_mean(tf.cast(hits, tf.float32))):.3f}")
    if options.checkpoint:
        print("saved", tf.train.Checkpoint(model=model).write(options.checkpoint))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--steps", type=int, default=200, help="in each epoch")
    parser.add_argument("--checkpoint", help="a prefix that the chief and the parameter servers can all write to")
    options = parser.parse_args()
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver(rpc_layer="grpc")
    if resolver.task_type == "chief":
        train(resolver, options)
    else:
        tf.distribute.Server(resolver.cluster_spec(), resolver.task_type, resolver.task_id).join()


if __name__ == "__main__":
    main()
