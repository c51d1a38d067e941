"""Classifies batches of digits on a local Ray cluster of two workers.

usage: score_with_ray.py digits.onnx seven.png
"""

import os
import site
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import partita
from numpy.typing import NDArray
from PIL import Image


def score(model: partita.Model, batch: NDArray[Any]) -> list[int]:
    return [int(model.run({"image": image[None]})["probabilities"].argmax()) for image in batch]


def keep_ray_local(home: str) -> None:
    """Otherwise Ray listens on every interface, and asks the clouds' metadata servers where it is.

    This must come before Ray is imported.
    """
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=home)


def main() -> None:
    import ray

    image = np.asarray(Image.open(sys.argv[2]).resize((8, 8), Image.Resampling.BOX), np.float32)
    batches = np.array_split(np.tile(image, (1000, 1, 1, 1)), 10)

    ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
    # The artifact goes into Ray's shared memory once, and each worker runs it from there.
    model = ray.put(partita.compile(sys.argv[1], threads=1))
    results = ray.get([ray.remote(score).remote(model, batch) for batch in batches])
    print(np.bincount(np.concatenate(results), minlength=10).tolist())
    ray.shutdown()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        keep_ray_local(folder)
        main()
