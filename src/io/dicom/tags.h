#pragma once

#include <cstdint>

// DICOM attribute tags, named after their keywords in PS3.6.
namespace denoise::io::dicom {

/// The group and element numbers, as 0xGGGGEEEE.
using Tag = uint32_t;

inline constexpr Tag kMediaStorageSopClassUid = 0x00020002;
inline constexpr Tag kImageType = 0x00080008;
inline constexpr Tag kSopClassUid = 0x00080016;
inline constexpr Tag kSopInstanceUid = 0x00080018;
inline constexpr Tag kAcquisitionDate = 0x00080022;
inline constexpr Tag kAcquisitionTime = 0x00080032;
inline constexpr Tag kModality = 0x00080060;
inline constexpr Tag kSeriesDescription = 0x0008103e;
inline constexpr Tag kReferencedSopClassUid = 0x00081150;
inline constexpr Tag kReferencedSopInstanceUid = 0x00081155;
inline constexpr Tag kDerivationDescription = 0x00082111;
inline constexpr Tag kSourceImageSequence = 0x00082112;
inline constexpr Tag kFrameType = 0x00089007;
inline constexpr Tag kPatientName = 0x00100010;
inline constexpr Tag kPatientId = 0x00100020;
inline constexpr Tag kKvp = 0x00180060;
inline constexpr Tag kTriggerTime = 0x00181060;
inline constexpr Tag kCtImageFrameTypeSequence = 0x00189329;
inline constexpr Tag kSeriesInstanceUid = 0x0020000e;
inline constexpr Tag kSeriesNumber = 0x00200011;
inline constexpr Tag kAcquisitionNumber = 0x00200012;
inline constexpr Tag kInstanceNumber = 0x00200013;
inline constexpr Tag kImagePositionPatient = 0x00200032;
inline constexpr Tag kImageOrientationPatient = 0x00200037;
inline constexpr Tag kTemporalPositionIdentifier = 0x00200100;
inline constexpr Tag kSopInstanceUidOfConcatenationSource = 0x00200242;
inline constexpr Tag kPlanePositionSequence = 0x00209113;
inline constexpr Tag kPlaneOrientationSequence = 0x00209116;
inline constexpr Tag kConcatenationUid = 0x00209161;
inline constexpr Tag kSamplesPerPixel = 0x00280002;
inline constexpr Tag kPhotometricInterpretation = 0x00280004;
inline constexpr Tag kNumberOfFrames = 0x00280008;
inline constexpr Tag kRows = 0x00280010;
inline constexpr Tag kColumns = 0x00280011;
inline constexpr Tag kBitsAllocated = 0x00280100;
inline constexpr Tag kBitsStored = 0x00280101;
inline constexpr Tag kHighBit = 0x00280102;
inline constexpr Tag kPixelRepresentation = 0x00280103;
inline constexpr Tag kPixelPaddingValue = 0x00280120;
inline constexpr Tag kPixelPaddingRangeLimit = 0x00280121;
inline constexpr Tag kRescaleIntercept = 0x00281052;
inline constexpr Tag kRescaleSlope = 0x00281053;
inline constexpr Tag kRescaleType = 0x00281054;
inline constexpr Tag kLossyImageCompression = 0x00282110;
inline constexpr Tag kPixelValueTransformationSequence = 0x00289145;
inline constexpr Tag kSharedFunctionalGroupsSequence = 0x52009229;
inline constexpr Tag kPerFrameFunctionalGroupsSequence = 0x52009230;
inline constexpr Tag kPixelData = 0x7fe00010;

}  // namespace denoise::io::dicom
