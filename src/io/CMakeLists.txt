denoise_library(io USES core platform
                PUBLIC deps::torch
                PRIVATE HDF5::HDF5 nlohmann_json::nlohmann_json opencv_core opencv_imgcodecs
                        gdcmMSFF Niftiio::Niftiio TIFF::TIFF ZLIB::ZLIB)
