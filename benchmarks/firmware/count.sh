#!/bin/sh
# Write to the file $2 how many instructions a Cortex-M image runs. It must be built with -DCOUNTS_INSTRUCTIONS.
set -e
timeout 120 qemu-system-arm -M mps2-an386 -icount shift=5,sleep=off -display none -monitor none -serial none -nic none \
    -semihosting-config enable=on,target=native -kernel "$1" > "$1.counted" 2>&1
sed -n 's/^instructions //p' "$1.counted" > "$2"
