"""`tryst status`, and the page that shows the same."""

import os
import re
import signal
import sys
from html.parser import HTMLParser

from hosts import TRYST, run
from observed import HOSTILE, PS, TRAINING, WORKER, Server, by_name, failure_of


def test_a_stuck_step_says_which_node_waits_for_what_from_whom(cluster):
    job = cluster.get_stuck()
    status = cluster.status()
    tasks = by_name(status)
    (step,), (kernel,), (receive,) = tasks["master"]["live_step"], tasks[PS]["wait"], tasks[WORKER]["wait"]
    assert (step["runs"], step["awaits"]) == ("stuck", "ps:0, worker:1")
    assert job in step["session"]
    assert (kernel["step"], kernel["node"], kernel["op"]) == (step["step"], "take", "QueueDequeueV2")
    assert [receive[key] for key in ("step", "node", "tensor", "sender")] == [step["step"], "stuck", "take:1", PS]
    assert 0.2 < step["seconds"] < tasks["master"]["uptime_seconds"]
    assert receive["seconds"] < tasks[WORKER]["uptime_seconds"] + 1

    text = run(TRYST, "status", env=os.environ | {"TRYST_TARGET": cluster.address})
    assert re.search(
        r"ps:0 +take \(QueueDequeueV2\) .* its kernel\n +worker:1 +stuck \(Neg\) .* take:1 from ps:0", text
    )
    cluster.tryst("cancel", job)
    cluster.status_once(lambda status: not any(task["wait"] or task["live_step"] for task in status["task"]))
    assert "No step is running" in cluster.tryst("status")


def test_tasks_that_are_absent_frozen_stock_or_misplaced_are_told_apart(processes):
    addresses = [f"127.0.0.1:{processes.free_port()}" for _ in range(5)]
    spec = f"w={','.join(addresses)}"
    own, frozen = (Server(processes, "worker", "--cluster", spec, f"--task=w:{index}") for index in (0, 1))
    frozen.process.send_signal(signal.SIGSTOP)
    Server(processes, "worker", f"--cluster=other={addresses[3]}", "--task=other:0")
    stock = f"import tensorflow as tf; server = tf.distribute.Server({{'w': {addresses}}}, 'w', 4)"
    processes.serve(sys.executable, "-c", f"{stock}; print('up', flush=True); server.join()")

    tasks = own.status_once(lambda status: status["task"][4]["protocol"] and status["task"][3]["protocol"])["task"]
    assert [task["address"] for task in tasks] == addresses
    assert [task["health"] for task in tasks] == ["SERVING", "UNREACHABLE", "UNREACHABLE", "SERVING", "SERVING"]
    assert [task["protocol"] for task in tasks] == ["tryst", "", "", "tryst", "tensorflow"]
    assert tasks[1]["problem"] == "it did not answer in time"
    assert "refused" in tasks[2]["problem"]
    assert "/job:other/" in tasks[3]["problem"]
    assert "is not Tryst" in failure_of("status", "--target", addresses[4])
    assert addresses[2] in failure_of("status", "--target", addresses[2])
    assert "TRYST_TARGET" in failure_of("status")


def test_looking_has_a_running_step_traced(processes):
    cluster = Server(processes, "local")
    cluster.tryst("run", *TRAINING, "--steps=3")
    assert "timeline" not in cluster.status()
    cluster.tryst("submit", *TRAINING, "--steps=1000000000")
    timeline = cluster.status_once(lambda status: "train" in status.get("timeline", {}).get("runs", ""))["timeline"]
    ran = {(lane["task"], span["node"]) for lane in timeline["lane"] for span in lane["span"]}
    assert {(PS, "read"), (WORKER, "change"), (WORKER, "loss"), (PS, "train")} <= ran
    assert re.search(r"worker:1 +waiting +[.-]{40} +1 +read/_recv", cluster.tryst("status"))


def test_names_cannot_command_a_terminal(cluster):
    cluster.tryst("wait", cluster.tryst("submit", *TRAINING, "--steps=300", "--name", HOSTILE).strip())
    assert cluster.status()["job"][0]["name"] == HOSTILE
    assert re.search(r"\\x1b\[31m\\nπ +succeeded +300/300 .* loss 202.9 █[▁-█]+▁\n", cluster.tryst("status"))


class Page(HTMLParser):
    """What Chromium has made of the page."""

    def __init__(self, url, folder):
        super().__init__()
        self.text, self.elements = "", []
        flags = ("--headless", "--no-sandbox", f"--user-data-dir={folder}", "--disable-background-networking")
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        self.feed(run("chromium", *flags, only_loopback, "--virtual-time-budget=1000", "--dump-dom", url))

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def find(self, tag, kind=None):
        return [attrs for name, attrs in self.elements if name == tag and kind in (None, attrs.get("class"))]


def test_the_page_shows_it_all_and_names_stay_text(cluster, tmp_path):
    cluster.get_stuck("--name", HOSTILE)
    trainer = cluster.tryst("submit", *TRAINING, "--steps=1000000000").strip()
    cluster.status_once(lambda status: "train" in status.get("timeline", {}).get("runs", ""))
    cluster.status_once(lambda status: any(job["step"] > 20 for job in status["job"]))
    cluster.tryst("cancel", trainer)
    page = Page(cluster.url, tmp_path)

    assert "4 of 4 serving · 1 job running · 1 live step" in page.text
    assert "worker:1stuck Negtake:1 from ps:0" in page.text
    (curve,) = page.find("polyline")
    heights = [float(point.split(",")[1]) for point in curve["points"].split()]
    assert heights == sorted(heights) and heights[0] < heights[-1]  # The loss falls.
    assert "change (Mul)" in page.text
    assert len(page.find("line", "arrow")) == len(page.find("rect", "span waiting")) == 2

    assert HOSTILE in page.text
    assert not page.find("img")
    assert not any("//" in attrs.get(key, "") for _, attrs in page.elements for key in ("src", "href"))
