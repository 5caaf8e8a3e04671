"""Sobel edges from one TIFF to another, as OpenCV's users write it. Prints JSON."""

import json
import sys
import time

import cv2

started = time.perf_counter()
grey = cv2.imread(sys.argv[1], cv2.IMREAD_GRAYSCALE)
gx, gy = cv2.spatialGradient(grey, borderType=cv2.BORDER_REPLICATE)
edges = cv2.add(cv2.convertScaleAbs(gx), cv2.convertScaleAbs(gy))
cv2.imwrite(sys.argv[2], edges, [cv2.IMWRITE_TIFF_COMPRESSION, 1])
print(json.dumps({"seconds": time.perf_counter() - started, "version": cv2.__version__}))
