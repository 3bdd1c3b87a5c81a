#!/bin/sh
# A use of every option of that release that needs neither images, a GPU nor MPI.
set -eu
dlc --version
dlc --help
dlc "$1" --check
dlc "$1" --summary --dump graph --report report.html --time-passes
dlc "$1" -Dhidden=2 --cpu=x86-64-v2 -O0 --no-cuda --memory-limit 1G --force-fast-paths --lanes 4 --emit exe -o slow
dlc "$1" -D hidden=2 --no-cuda -o mlp

./mlp --version
./mlp --help
./slow plan --json --ranks 1 --batch-size 8
./mlp --data rows.npz --val rows.npz --out new --epochs 1 --seed 1 --no-shuffle --set lr=0.01 --device cpu --threads 1 \
    --log-every 1 --eval-every 1 --save-every 1 --patience 3 --max-batches 1 --timeout 60 --val-device cpu
./mlp fit --data rows.npz --out new --overwrite --steps 1 --weights run/last.safetensors --partial --map-prefix a=b \
    --find-non-finite --memory-limit 512M --data-memory 1M --cache-dir . --max-expansion 900
./mlp eval --data rows.npz --weights run/best.safetensors --json --profile >scores.json
./mlp predict --data rows.npz --weights run/last.safetensors --out probs.npz --outputs probs
./mlp predict --data rows.csv --weights run/last.safetensors --out probs.csv --columns name,p1..p784 --id name \
    --input image=p1..p784 --separator ';' --decimal , --quotes none --encoding latin1 --skip-lines 1
./mlp fit --data rows.npz --val rows.npz --out run --steps 6 --resume
