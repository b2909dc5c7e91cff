#!/bin/sh
# Run an image under QEMU. It must end well, and print what it did the first time, but for its use of the stack and of time.
set -e
case $(readelf -h "$1") in
*RISC-V*) machine="qemu-system-riscv32 -M virt -bios none" ;;
*) machine="qemu-system-arm -M mps2-an386" ;;
esac
timeout 120 $machine -display none -monitor none -serial none -nic none -semihosting-config enable=on,target=native \
    -kernel "$1" > "$1.printed" 2>&1
grep -v -e '^stack ' -e '^instructions ' "$1.printed" > "$1.output"
[ -e "$1.expected" ] || cp "$1.output" "$1.expected"
cmp "$1.output" "$1.expected"
