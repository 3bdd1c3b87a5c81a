"""Running commands on rows that differ in length, which JSON Lines can hold."""

from helpers import as_rows, read_jsonl, run, run_json, write_jsonl


def write_rows(path, **columns):
    return write_jsonl(path, as_rows(columns))


def predict(exe, data, *flags, launcher=(), **options):
    run(*launcher, exe, "predict", "--data", data, "--out", out := data.with_name("out.jsonl"), *flags, **options)
    rows = read_jsonl(out)
    return {name: [row[name] for row in rows] for name in rows[0]}


def evaluate(exe, data, *flags, launcher=(), **options):
    return run_json(*launcher, exe, "eval", "--data", data, *flags, **options)
