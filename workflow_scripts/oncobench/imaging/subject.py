"""What a DICOM header says its image is. Reasons quote our own terms, never the header's free text."""

import re

from pydicom import Dataset, uid

from oncobench.imaging.dicom import first, terms

# Mammograms also arrive as plain radiographs, scanned films and secondary captures.
OTHER_MODALITIES = {
    *("CT", "MR", "US", "PT", "NM", "XA", "RF", "PX", "IO", "BMD", "IVUS", "OCT", "OP", "OPT", "ES", "GM", "SM"),
    *("XC", "DMS", "TG", "SEG", "DOC", "ECG", "RTIMAGE", "RTDOSE"),
}
OTHER_CLASSES = re.compile(
    r"\b(CT|MR|PET|Ultrasound|Positron Emission Tomography|Nuclear Medicine|Angiographic|Radiofluoroscopic|Intra-Oral"
    r"|Photographic|Endoscopic|Microscopy|Segmentation)\b"
)
BREAST = re.compile(r"BREAST|MAMM|\b(MAMAS?|MAMO\w*|SEINS?|BRUST|BORST|[LR]?MLO|[LR]?X?CC)\b")
OTHER_PARTS = re.compile(
    r"(?<![A-Z])(ABDOMEN|ANKLE|ARM|BRAIN|CLAVICLE|[CTLS]?SPINE|ELBOW|EXTREMITY|FEMUR|FINGER|FOOT|FOREARM|HAND|HEAD"
    r"|HIP|HUMERUS|JAW|KNEE|LEG|LUNG|NECK|PELVIS|RIBS?|SHOULDER|SKULL|THIGH|TIBIA|WRIST|CHEST|THORAX)(?![A-Z])"
)
NEAR_THE_BREAST = {"CHEST", "THORAX"}  # which some mammography units record
UNSTATED = {"", "UNKNOWN", "OTHER", "NONE", "NA", "N/A", "UNSPECIFIED", "ANONYMIZED", "ANONYMOUS"}
SYNTHETIC_TYPES = {"GENERATED_2D", "TOMO_2D"}
SYNTHETIC_NAMES = re.compile(r"\b[CS].?VIEW|V.?PREVIEW|(INTELLIGENT|INSIGHT|SYNTH\w*).?2D")


def why_unusable(header: Dataset) -> str:
    """Empty if the file is a single picture that is meant to be looked at."""
    sop_class, types = header.get("SOPClassUID"), terms(header, "ImageType", "FrameType")
    synthetic = types & SYNTHETIC_TYPES or any(map(SYNTHETIC_NAMES.search, terms(header, "SeriesDescription")))
    tomosynthesis = sop_class == uid.BreastTomosynthesisImageStorage or types & {"TOMOSYNTHESIS", "TOMO_PROJ"}
    if int(first(header, "NumberOfFrames", 1)) > 1 or (tomosynthesis and not synthetic):
        return why_not_a_mammogram(header) or "tomosynthesis or multi-frame image"
    if (
        sop_class == uid.DigitalMammographyXRayImageStorageForProcessing
        or header.get("PresentationIntentType") == "FOR PROCESSING"
    ):
        return why_not_a_mammogram(header) or "raw FOR PROCESSING image"
    return ""


def why_not_a_mammogram(header: Dataset) -> str:
    """Empty unless the header names another modality or another part of the body."""
    modality = str(header.get("Modality", "")).strip().upper()
    if modality in OTHER_MODALITIES:
        return f"not a mammogram: its modality is {modality}"
    if modality != "MG" and (kind := OTHER_CLASSES.search(uid.UID(header.get("SOPClassUID") or "").name)):
        return f"not a mammogram: its modality is {kind[0]}"
    regions = [terms(region, "CodeMeaning") for region in header.get("AnatomicRegionSequence") or []]
    part = " ".join(sorted(terms(header, "BodyPartExamined").union(*regions) - UNSTATED))
    described = " ".join(sorted(terms(header, "ViewPosition", "SeriesDescription", "StudyDescription", "ProtocolName")))
    if BREAST.search(part):
        return ""
    mammographic = modality == "MG" or BREAST.search(described)
    named = OTHER_PARTS.search(part if mammographic else f"{part} {described}")
    if named and not (mammographic and named[0] in NEAR_THE_BREAST):
        return f"not a mammogram: its body part is {named[0].lower()}"
    return "not a mammogram: its body part is not the breast" if part and not mammographic else ""
