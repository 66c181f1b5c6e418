"""Synchronous data-parallel training with no parameter server.

Each worker has its own client, its own copy of the model and its own data. They start from worker 0's weights and
average their gradients in every step, so their copies stay the same to the last bit. The clients are threads here, and
could as well be processes on the workers' machines.

    bazel-bin/tryst worker --cluster worker=127.0.0.1:2222,127.0.0.1:2223 --task worker:0 &
    bazel-bin/tryst worker --cluster worker=127.0.0.1:2222,127.0.0.1:2223 --task worker:1 &
    python examples/data_parallel/train.py --cluster worker=127.0.0.1:2222,127.0.0.1:2223
"""

import argparse
from concurrent.futures import ThreadPoolExecutor

import tensorflow as tf

tf1 = tf.compat.v1

GROUP_KEY = 1
STEPS = 500
BATCH = 128
HIDDEN = 32
LEARNING_RATE = 0.5


def keys(size: int, instance: int) -> dict[str, int]:
    """Members meet by their group's key, and their nodes by an instance key."""
    return {"group_size": size, "group_key": GROUP_KEY, "instance_key": instance}


def shared_variable(shape: list[int], rank: int, size: int, instance: int) -> tf.Variable:
    if rank == 0:
        value = tf.raw_ops.CollectiveBcastSendV2(input=tf.random.normal(shape, seed=instance), **keys(size, instance))
    else:
        value = tf.raw_ops.CollectiveBcastRecvV2(shape=shape, T=tf.float32, **keys(size, instance))
    return tf.Variable(value, shape=shape)


def mean_over_workers(value: tf.Tensor, size: int, instance: int) -> tf.Tensor:
    return tf.raw_ops.CollectiveReduceV2(
        input=value, ordering_token=[], merge_op="Add", final_op="Div", **keys(size, instance)
    )


def train(address: str, rank: int, size: int) -> bytes:
    """Learns which points lie inside a circle. Returns the weights."""
    with tf.Graph().as_default(), tf.device(f"/job:worker/task:{rank}"):
        weights = [
            shared_variable(shape, rank, size, i) for i, shape in enumerate([[2, HIDDEN], [HIDDEN], [HIDDEN, 1]])
        ]
        points = tf.random.normal([BATCH, 2], seed=100 + rank)
        is_inside = tf.reduce_sum(points * points, 1, keepdims=True) < 1.4
        logits = tf.tanh(points @ weights[0] + weights[1]) @ weights[2]
        loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(is_inside, tf.float32), logits))
        updates = [
            weight.assign_sub(LEARNING_RATE * mean_over_workers(gradient, size, 10 + i)).op
            for i, (weight, gradient) in enumerate(zip(weights, tf.gradients(loss, weights), strict=True))
        ]
        accuracy = mean_over_workers(tf.reduce_mean(tf.cast(tf.equal(logits > 0, is_inside), tf.float32)), size, 20)

        with tf1.Session(f"grpc://{address}") as session:
            session.run(tf1.global_variables_initializer())
            for step in range(1, STEPS + 1):
                share, _ = session.run([accuracy, updates])
                if rank == 0 and step % 100 == 0:
                    print(f"step {step}: accuracy {share:.3f} over {size} workers")
            return b"".join(value.tobytes() for value in session.run(weights))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cluster", required=True, metavar="worker=HOST:PORT,...")
    addresses = parser.parse_args().cluster.removeprefix("worker=").split(",")
    with ThreadPoolExecutor(len(addresses)) as clients:
        futures = [clients.submit(train, address, rank, len(addresses)) for rank, address in enumerate(addresses)]
    if len({future.result() for future in futures}) != 1:
        raise SystemExit("the replicas differ")
    print("the replicas are identical")


if __name__ == "__main__":
    main()
