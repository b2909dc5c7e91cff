import contextlib
import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trimtab.errors import CompileError
from trimtab.runtime.channel import ChannelReader

FEATURES = [{"name": "a", "type": "int64_t", "shape": [1]}, {"name": "b", "type": "float", "shape": [1, 2]}]
HEADER = json.dumps({"features": FEATURES}).encode() + b'\n{"context":""}\n'
observations = st.lists(st.binary(min_size=16, max_size=16) | st.just(b"\n" * 16), min_size=1)


def stream(sent):
    return HEADER + b"".join(b'{"observation":%d}\n%b\n' % pair for pair in enumerate(sent))


@given(observations, st.lists(st.integers(0, 600)))
def test_reads_may_be_split_anywhere(sent, cuts):
    reader, data = ChannelReader(), stream(sent)
    pieces = (data[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), None]))
    assert [observation for piece in pieces for observation in reader.feed(piece)] == sent
    assert reader.header.features == ("a", "b")
    reader.finish()


@given(observations, st.integers(1, 30))
def test_truncation_is_noticed(sent, lost):
    reader = ChannelReader()
    assert reader.feed(stream(sent)[:-lost]) == sent[:-1]
    with pytest.raises(CompileError, match="middle"):
        reader.finish()


@given(st.sampled_from([b"", HEADER]), st.binary())
def test_garbage_is_never_an_observation(start, garbage):
    with contextlib.suppress(CompileError):
        assert ChannelReader().feed(start + garbage + b"\n") == []
