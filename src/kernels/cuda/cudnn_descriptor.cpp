#include "kernels/cuda/cudnn_descriptor.h"

#include "core/error.h"

namespace denoise::kernels::cuda {
namespace {

/// cuDNN has different names for the same six attributes in each pass.
struct OperationAttributes {
  cudnnBackendDescriptorType_t descriptor_type;
  cudnnBackendAttributeName_t input, weight, output, convolution, alpha, beta;
};

/// Indexed by ConvPass.
constexpr std::array<OperationAttributes, 3> kOperationAttributes{{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
}};

CudnnDescriptor create_tensor_descriptor(int64_t id, DType dtype, int64_t batch_size,
                                         int64_t channel_count, Extent extent) {
  constexpr std::array kCudnnTypes{CUDNN_DATA_FLOAT, CUDNN_DATA_BFLOAT16, CUDNN_DATA_HALF};
  return CudnnDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set_attribute(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
                     kCudnnTypes[static_cast<int>(dtype)])
      .set_attribute(CUDNN_ATTR_TENSOR_DIMENSIONS,
                     {batch_size, channel_count, extent.height, extent.width})
      .set_attribute(CUDNN_ATTR_TENSOR_STRIDES, {extent.get_pixel_count() * channel_count, 1,
                                                 extent.width * channel_count, channel_count})
      .set_attribute(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .set_attribute(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{32})
      .finalize();
}

CudnnDescriptor create_convolution_descriptor(const ConvProblem& problem) {
  return CudnnDescriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set_attribute(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set_attribute(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
                     CUDNN_CROSS_CORRELATION)
      .set_attribute(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2})
      .set_attribute(CUDNN_ATTR_CONVOLUTION_DILATIONS, {problem.dilation, problem.dilation})
      .set_attribute(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {problem.stride, problem.stride})
      .set_attribute(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {problem.padding, problem.padding})
      .set_attribute(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {problem.padding, problem.padding})
      .finalize();
}

}  // namespace

void check_cudnn(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) throw Error("cuDNN failed: {}", cudnnGetErrorString(status));
}

CudnnDescriptor::CudnnDescriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t handle = nullptr;
  check_cudnn(cudnnBackendCreateDescriptor(type, &handle));
  handle_.reset(handle, cudnnBackendDestroyDescriptor);
}

CudnnDescriptor& CudnnDescriptor::set_attribute(cudnnBackendAttributeName_t name,
                                                const std::vector<int64_t>& values) {
  check_cudnn(cudnnBackendSetAttribute(get_handle(), name, CUDNN_TYPE_INT64, std::ssize(values),
                                       values.data()));
  return *this;
}

CudnnDescriptor& CudnnDescriptor::set_attribute(cudnnBackendAttributeName_t name,
                                                const CudnnDescriptor& child) {
  children_.push_back(child);
  return set_attribute(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, child.get_handle());
}

CudnnDescriptor& CudnnDescriptor::finalize() {
  check_cudnn(cudnnBackendFinalize(get_handle()));
  return *this;
}

CudnnDescriptor create_operation_graph(cudnnHandle_t handle, const ConvProblem& problem) {
  const CudnnDescriptor convolution = create_convolution_descriptor(problem);
  const CudnnDescriptor input =
      create_tensor_descriptor(kConvTensorIds[0], problem.dtype, problem.slice_count,
                               problem.input_channel_count, problem.input_extent);
  const CudnnDescriptor weight = create_tensor_descriptor(
      kConvTensorIds[1], problem.dtype, problem.output_channel_count, problem.input_channel_count,
      {problem.kernel_size, problem.kernel_size});
  const CudnnDescriptor output =
      create_tensor_descriptor(kConvTensorIds[2], problem.dtype, problem.slice_count,
                               problem.output_channel_count, problem.output_extent);
  const OperationAttributes& attributes = kOperationAttributes[static_cast<int>(problem.pass)];
  const CudnnDescriptor operation =
      CudnnDescriptor(attributes.descriptor_type)
          .set_attribute(attributes.input, input)
          .set_attribute(attributes.weight, weight)
          .set_attribute(attributes.output, output)
          .set_attribute(attributes.convolution, convolution)
          .set_attribute(attributes.alpha, CUDNN_TYPE_FLOAT, problem.result_scale)
          .set_attribute(attributes.beta, CUDNN_TYPE_FLOAT, 0.0F)
          .finalize();
  return CudnnDescriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .set_attribute(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
      .set_attribute(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .finalize();
}

}  // namespace denoise::kernels::cuda
