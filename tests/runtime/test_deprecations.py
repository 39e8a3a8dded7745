import av
import pytest

from helpers import CLIP


def as_our_code(source, **names):
    exec(source, {"__name__": "vsr_runtime.vision.example", **names})


@pytest.mark.parametrize("category", [DeprecationWarning, FutureWarning])
def test_a_deprecated_call_in_our_packages_fails_the_test(category):
    with pytest.raises(category):
        as_our_code("import warnings; warnings.warn('old', category)", category=category)


@pytest.mark.skipif(not av.__version__.startswith("19."), reason="PyAV 19 deprecates stream.width")
def test_so_does_one_into_compiled_code():
    with av.open(str(CLIP)) as container, pytest.raises(DeprecationWarning, match="width"):
        as_our_code("stream.width", stream=container.streams.video[0])
