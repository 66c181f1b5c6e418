"""A pipeline whose two stages are separate sessions on separate tasks, each running steps at its own pace.

The first stage makes batches on worker 0 and parks them in its global rendezvous. The second takes them on worker 1
and fits a linear model. Either may start first; with --stage they run as separate processes.

    bazel-bin/tryst worker --cluster worker=127.0.0.1:2222,127.0.0.1:2223 --task worker:0 &
    bazel-bin/tryst worker --cluster worker=127.0.0.1:2222,127.0.0.1:2223 --task worker:1 &
    python examples/two_stages/pipeline.py --cluster worker=127.0.0.1:2222,127.0.0.1:2223
"""

import argparse
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import tensorflow as tf

tf1 = tf.compat.v1

PRODUCER = "/job:worker/task:0"
CONSUMER = "/job:worker/task:1"
BATCHES = 200
TRUE_WEIGHTS = [[2.0], [-3.0], [0.5]]


def transfer(op: Callable[..., tf.Tensor], name: str, **args: object) -> tf.Tensor:
    """Builds a Send or a Recv that meets its partner in the global rendezvous of `send_device`."""
    with tf1.get_default_graph()._attr_scope({"_rendezvous": tf1.AttrValue(s=b"global")}):
        return op(tensor_name=name, send_device=PRODUCER, send_device_incarnation=0, recv_device=CONSUMER, **args)


def produce(address: str) -> None:
    with tf.Graph().as_default(), tf.device(PRODUCER):
        number = tf1.placeholder(tf.int32, [])
        features = tf.random.normal([256, 3], seed=1)
        batch = tf.concat([features, features @ tf.constant(TRUE_WEIGHTS)], 1)
        sends = [transfer(tf.raw_ops.Send, "number", tensor=number), transfer(tf.raw_ops.Send, "batch", tensor=batch)]
        with tf1.Session(f"grpc://{address}") as session:
            for i in range(BATCHES):
                session.run(sends, {number: i})
    print(f"stage 1 has sent {BATCHES} batches")


def consume(address: str) -> None:
    with tf.Graph().as_default(), tf.device(CONSUMER):
        number = transfer(tf.raw_ops.Recv, "number", tensor_type=tf.int32)
        batch = tf.ensure_shape(transfer(tf.raw_ops.Recv, "batch", tensor_type=tf.float32), [None, 4])
        weights = tf.Variable(tf.zeros([3, 1]))
        loss = tf.reduce_mean(tf.square(batch[:, :3] @ weights - batch[:, 3:]))
        step = tf1.train.GradientDescentOptimizer(0.05).minimize(loss)
        error = tf.reduce_max(tf.abs(weights - TRUE_WEIGHTS))
        with tf1.Session(f"grpc://{address}") as session:
            session.run(weights.initializer)
            numbers = [session.run([number, step])[0] for _ in range(BATCHES)]
            order = "in order" if numbers == list(range(BATCHES)) else "out of order"
            print(f"stage 2 has trained on {BATCHES} batches {order}: error {session.run(error):.6f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cluster", required=True, metavar="worker=HOST:PORT,HOST:PORT")
    parser.add_argument("--stage", type=int, choices=[1, 2], help="run only this stage")
    arguments = parser.parse_args()
    addresses = arguments.cluster.removeprefix("worker=").split(",")
    stages = enumerate(zip([produce, consume], addresses, strict=False), 1)
    with ThreadPoolExecutor(2) as clients:
        futures = [
            clients.submit(run, address) for number, (run, address) in stages if arguments.stage in (None, number)
        ]
    for future in futures:
        future.result()


if __name__ == "__main__":
    main()
