"""The elastic matcher of the default method. Start with `matcher`, which describes its two stages.

The modules use these terms:

- A code is a grid of 8-bit cells with a validity mask (`code_layout`). The row index is the transverse
  coordinate, and the column index is the longitudinal one.
- A comparison shifts parts of the moving code over the fixed code. Either can be the probe.
- The moving code is divided into strips (ranges of columns) and bands (ranges of rows). A block is the
  intersection of a strip and a band.
- The agreement of a block at a shift is (agreeing bits - differing bits) / 2, over the cells that are valid
  in both codes (`bit_counting`).
- An alignment path assigns a shift to each strip. Adjacent strips differ by one step or none on each axis.
- Orientation 0 is a code as stored, and orientation 1 is the code rotated by 180 degrees.

The kernels are written for the compiler's loop vectorizer. Arrays over two-dimensional shifts are flat, casts
to `np.int16` keep intermediate results in 16-bit lanes, and casts of an index to `np.uint64` remove Numba's
handling of negative indices. Removing a cast or replacing a loop with a slice can make a kernel much slower.
"""
