import pytest
from partita import tasks


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp()))
    monkeypatch.delenv("PARTITA_PLUGIN_PATH", raising=False)


@pytest.fixture
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def context_on(tmp_path_factory):
    def context(backend, **options):
        device = "0:0" if backend == "GpuAcc" else None
        cache = tmp_path_factory.getbasetemp()
        return tasks.Context(
            backends=backend,
            opencl_device=device,
            cache_dir=cache,
            cpu="native",
            strict=True,
            **options,
        )

    return context
