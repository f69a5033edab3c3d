#pragma once

#include "io/format.h"

// The entry points of each array and image format. Use Collection to open a path of any format.
namespace denoise::io {

Format get_hdf5_format();  // includes MATLAB -v7.3
Format get_npy_format();   // C or Fortran order
Format get_npz_format();
Format get_mat5_format();     // MATLAB -v6 and -v7, its default
Format get_pytorch_format();  // tensors from torch.save, in the zip or the legacy layout
Format get_nifti_format();
Format get_png_format();
Format get_tiff_format();

}  // namespace denoise::io
