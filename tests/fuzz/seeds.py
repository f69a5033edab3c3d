"""seeds.py DIRECTORY: write a seed corpus of small files in each format for the fuzzer."""

import sys
from pathlib import Path

import h5py
import numpy as np
import scipy.io
import tifffile
import torch
from PIL import Image
from safetensors.torch import save_file

directory = Path(sys.argv[1])
directory.mkdir(parents=True, exist_ok=True)
array = np.arange(24).reshape(2, 3, 4)
tensor = torch.tensor(array).float()

for index, dtype in enumerate(("<f4", ">f8", "<f2", "u1", ">i2", "<u8")):
    np.save(
        directory / f"{index}.npy",
        np.asarray(array[:, None] if index > 3 else array, dtype, "CF"[index % 2]),
    )

dictionary = {"noisy": tensor.half().mT[1:], "count": 3, "rate": [0.1, None], 7: torch.ones(2)}
contents = (tensor, dictionary, [torch.nn.Parameter(tensor)], tensor.to(torch.uint16))
for index, content in enumerate(contents):
    torch.save(content, directory / f"{index}.pt", pickle_protocol=2 + index)
for index, content in enumerate(contents[:3]):
    torch.save(content, directory / f"legacy{index}.pt", _use_new_zipfile_serialization=False)

tensors = {"a": tensor, "b": tensor.long(), "none": torch.ones(0, 3), "one": torch.tensor(True)}
save_file(tensors, directory / "0.safetensors", {"format": "pt"})

Image.fromarray(array[0].astype("u2")).save(directory / "0.png")
Image.fromarray(array[0].astype("u1")).quantize(4).save(directory / "1.png", transparency=0)

volume = np.arange(2 * 8 * 9, dtype="u2").reshape(2, 8, 9)
tiff_options = (
    {"rowsperstrip": 1},
    {"bigtiff": True, "truncate": True},
    {"byteorder": ">", "planarconfig": "separate"},
    {"compression": "zlib", "predictor": True, "tile": (16, 16)},
    {"imagej": True, "truncate": True, "metadata": {"cf": 0, "c0": -32768, "c1": 1}},
)
for index, options in enumerate(tiff_options):
    tifffile.imwrite(directory / f"{index}.tif", volume, photometric="minisblack", **options)
for mode in ("1", "P", "RGBA"):
    image = Image.fromarray(volume[0].astype("u1")).convert(mode)
    image.save(directory / f"{mode}.tif", compression="packbits")

for index, save_npz in enumerate((np.savez, np.savez_compressed)):
    save_npz(directory / f"{index}.npz", axes="SYX", images=volume)
    variables = {"images": volume.T, "dose": 0.25, "scanner": {"name": "a"}}
    scipy.io.savemat(directory / f"{index}.mat", variables, do_compression=bool(index))

with h5py.File("memory", "w", driver="core", backing_store=False) as file:
    dataset = file.create_dataset("a", data=np.arange(200, dtype="i4") // 9, compression="lzf")
    (directory / "0.lzf").write_bytes(dataset.id.read_direct_chunk((0,))[1])
