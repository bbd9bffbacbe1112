import pytest
import torch


@pytest.fixture(autouse=True)
def torch_as_it_was():
    """Undo what a DeepXDE script sets for the whole process."""
    dtype = torch.get_default_dtype()
    yield
    torch.set_default_device(None)
    torch.set_default_dtype(dtype)
