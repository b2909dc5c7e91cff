# sentencepiece.sh SPM_TRAIN TEXT: train a model of each main kind and print its vocabulary.
set -e
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
for kind in unigram bpe; do
    "$1" --input="$2" --model_prefix="$work/$kind" --model_type=$kind --vocab_size=1000 \
        --num_threads=1 --minloglevel=2
    cat "$work/$kind.vocab"
done
