"""Usage: ray_bench.py SCENARIO. Prints a JSON line for each workload of the scenario."""
import json
import os
import statistics
import sys
import tempfile
from functools import cache
from time import perf_counter as now

import numpy as np
import ray

KIB, MIB = 1 << 10, 1 << 20
BIG = 4 * MIB


@cache
def pool():
    x = np.arange(5 * MIB, dtype=np.uint32) * np.uint32(8) + np.uint32(0x9E3779B9)
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return (x ^ (x >> 16)).view(np.uint8)


def blocks(count, size):
    """Small blocks are bytes, Ray's cheapest type; large ones are arrays, which it reads without a copy."""
    views = [pool()[start : start + size] for start in (8 * (i * 648391 % 2**21) for i in range(count))]
    return views if size == BIG else [view.tobytes() for view in views]


def touch(block):
    return np.add.reduce(np.frombuffer(block, np.uint32), dtype=np.uint32)


def read_order(count):
    return [step * 7919 % count for step in range(count)]


def verify(block, expected):
    if touch(block) != expected:
        raise RuntimeError("check failed: block")


def rate(workload, count, size, seconds):
    return (workload, "MB/s", count * size / 1e6 / seconds) if size == BIG else (workload, "ops/s", count / seconds)


def measure(one_round):
    start, done = now(), 0
    while done < 2 or now() - start < float(os.environ.get("PEERS_WARMUP", 2)):
        one_round()
        done += 1
    start, rounds = now(), []
    while len(rounds) < 5 or (len(rounds) < 15 and now() - start < 4):
        rounds.append(one_round())
    for column in zip(*rounds):
        workload, unit, _ = column[0]
        values = [sample[2] for sample in column]
        if "PEERS_TRACE" in os.environ:
            print(*values, file=sys.stderr)
        value, low, high = (round(f(values), 1) for f in (statistics.median, min, max))
        line = {"peer": "ray", "workload": workload, "value": value, "unit": unit, "min": low, "max": high}
        print(json.dumps(line, separators=(",", ":")), flush=True)


def start_ray():
    ray.init(address="local", num_cpus=2, object_store_memory=4096 * MIB, include_dashboard=False,
             log_to_driver=False, logging_level="error", _node_ip_address="127.0.0.1", _temp_dir=tempfile.gettempdir())


def touch_only():
    held = [block.copy() for block in blocks(256, BIG)]
    sums = [touch(block) for block in held]

    def one_round():
        start = now()
        for block, expected in zip(held, sums):
            verify(block, expected)
        return [rate("touch-4m", 256, BIG, now() - start)]

    measure(one_round)


def put_get(label, count, size):
    start_ray()
    source, order = blocks(count, size), read_order(count)
    sums = [touch(block) for block in source]

    def one_round():
        start = now()
        refs = [ray.put(block) for block in source]
        middle = now()
        for i in order:
            verify(ray.get(refs[i]), sums[i])
        return [rate(f"mem-put-{label}", count, size, middle - start), rate(f"mem-get-{label}", count, size, now() - middle)]

    measure(one_round)


@ray.remote
class Holder:
    def __init__(self, source):
        self.source = source

    def put(self):
        return [ray.put(block) for block in self.source]


def remote(count, size, read):
    """An actor puts and owns the blocks, afresh each round; this process reads each of them once."""
    start_ray()
    source, order = blocks(count, size), read_order(count)
    sums, holder = [touch(block) for block in source], Holder.remote(source)

    def one_round():
        refs = ray.get(holder.put.remote())
        return [read([(refs[i], sums[i]) for i in order])]

    measure(one_round)


def latency(pairs):
    micros = []
    for ref, expected in pairs:
        start = now()
        verify(ray.get(ref), expected)
        micros.append((now() - start) * 1e6)
    return "remote-get-1k", "us", statistics.median(micros)


def batched(pairs):
    start = now()
    for at in range(0, len(pairs), 64):
        refs, sums = zip(*pairs[at : at + 64])
        for block, expected in zip(ray.get(list(refs)), sums):
            verify(block, expected)
    return rate("remote-get-1k-x64", len(pairs), KIB, now() - start)


def large(pairs):
    start = now()
    for ref, expected in pairs:
        verify(ray.get(ref), expected)
    return rate("remote-get-4m", len(pairs), BIG, now() - start)


def startup():
    start_ray()
    verify(ray.get(ray.put(bytes(KIB))), 0)
    print("ready", os.getpid(), flush=True)
    sys.stdin.read()


{
    "touch": touch_only,
    "mem-1k": lambda: put_get("1k", 5000, KIB),
    "mem-4m": lambda: put_get("4m", 256, BIG),
    "remote-1k": lambda: remote(2000, KIB, latency),
    "remote-1k-x64": lambda: remote(5000, KIB, batched),
    "remote-4m": lambda: remote(256, BIG, large),
    "startup": startup,
}[sys.argv[1]]()
ray.shutdown()
