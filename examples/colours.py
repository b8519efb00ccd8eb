"""A photo in 16 colours.   python examples/colours.py [PHOTO.jpg]   writes colours.png."""

import sys

from matplotlib import pyplot
from sklearn.datasets import load_sample_image

import gpukm

photo = pyplot.imread(sys.argv[1]) if len(sys.argv) > 1 else load_sample_image("china.jpg")
pixels = photo.reshape(-1, photo.shape[-1])

result = gpukm.fit(pixels, 16, random_state=0)
palette = result.centers.round() if photo.dtype.kind == "u" else result.centers
pyplot.imsave("colours.png", palette.astype(photo.dtype)[result.labels].reshape(photo.shape))
print(f"{len(pixels):,} pixels in {len(palette)} colours, written to colours.png")
