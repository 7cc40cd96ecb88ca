"""Synthetic examinations, as a scanner would send them, and studies that score them."""

import itertools
import json
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import SimpleITK
from PIL import Image, ImageDraw
from pydicom import Dataset
from pydicom.uid import UltrasoundImageStorage, UltrasoundMultiFrameImageStorage, generate_uid

from tests.flows.studies import Files
from tests.tasks.images import ct_files
from thyroflow.flows import api
from thyroflow.tasks.synthetic import ct, ultrasound

NAME = "Zqsurname"
"""Of every patient, in the headers and in the pixels."""
PIXEL_MM = 0.16
_MODEL = '[model]\nlearner = "svm"\nrepeats = 1\n[gate]\nmin_patients = 5\nmin_auc = 0.5\n'
_numbers = itertools.count(1)


@dataclass
class Visit:
    number: int = field(default_factory=lambda: next(_numbers))
    patient_id: str = ""
    accession: str = ""
    days_ago: int = 0
    description: str = "US Thyroid"
    uid: str = field(default_factory=generate_uid)
    pictures: int = 0

    def __post_init__(self):
        self.patient_id = self.patient_id or f"zqp{self.number}"
        self.accession = self.accession or f"ZQA{self.number}"
        self.day = datetime.now(UTC) - timedelta(self.days_ago)

    def stamp(self, dataset):
        dataset.StudyInstanceUID, dataset.StudyDescription = self.uid, self.description
        dataset.PatientID, dataset.AccessionNumber = self.patient_id, self.accession
        dataset.PatientName = dataset.ReferringPhysicianName = f"{NAME}^Anna"
        dataset.StudyDate, dataset.StudyTime = (
            f"{self.day:%Y%m%d}",
            f"{8 + self.number % 9:02}{self.number % 60:02}00",
        )
        dataset.PatientBirthDate, dataset.PatientSex = (
            f"{self.day - timedelta(50 * 366):%Y%m%d}",
            "F",
        )
        return dataset

    def picture(self, pixels):
        """(y, x), or with RGB last, or with frames first."""
        cine = pixels.ndim == 3 and pixels.shape[2] != 3
        kind = UltrasoundMultiFrameImageStorage if cine else UltrasoundImageStorage
        made = self.stamp(ct_files.dataset(kind, "US"))
        self.pictures += 1
        made.SeriesInstanceUID = generate_uid(entropy_srcs=[self.uid])
        made.InstanceNumber = self.pictures
        made.set_pixel_data(pixels, "RGB" if pixels.shape[-1] == 3 else "MONOCHROME2", 8)
        region = Dataset()
        region.RegionSpatialFormat = region.RegionDataType = 1
        region.PhysicalUnitsXDirection = region.PhysicalUnitsYDirection = 3
        region.PhysicalDeltaX = region.PhysicalDeltaY = PIXEL_MM / 10
        region.RegionLocationMinX0 = region.RegionLocationMinY0 = 0
        region.RegionLocationMaxX1, region.RegionLocationMaxY1 = made.Columns - 1, made.Rows - 1
        made.SequenceOfUltrasoundRegions = [region]
        return made

    def scan(self):
        """Another nodule for each picture, plain enough for a small outliner."""
        rng = np.random.default_rng([self.number, self.pictures])
        phantom = replace(
            ultrasound.random_phantom(rng, False), echo=-50, foci=(), posterior=0, blur=0.2, gain=0
        )
        return ultrasound.render(replace(phantom, width=9, height=7, lobulation=0.04), PIXEL_MM)

    def measured(self):
        """9 by 7 mm, with a lobulation of 4%."""
        return self.picture(_with_name(ultrasound.with_callipers(self.scan())))

    def unmeasured(self):
        """A picture with a nodule and no callipers, a Doppler picture with both, and a loop."""
        flow = np.repeat(ultrasound.with_callipers(self.scan())[..., None], 3, axis=2)
        flow[80:100, 90:110] = (220, 30, 20)
        loop = np.stack([ultrasound.with_callipers(self.scan())] * 4)
        return [self.picture(each) for each in (_with_name(self.scan().grey), flow, loop)]

    def outlined_ct(self, folder):
        return [each for slices, mask, _ in self.ct(folder)[0].values() for each in (*slices, mask)]

    def ct(self, folder, structure_set=False):
        """By phase, the slices, their mask as an object, and its voxels."""
        row, phases = ct.generate(folder, 1, 1000 + self.number).iloc[0], {}
        for number, phase in enumerate(("unenhanced", "arterial"), 1):
            image, mask = (_volume(folder / row[f"{phase}_{kind}"]) for kind in ("image", "mask"))
            slices = [
                self.stamp(each) for each in ct_files.slices(image, number, f"Neck {phase} 1.25")
            ]
            for each in slices:
                each.SeriesInstanceUID = generate_uid(entropy_srcs=[self.uid, phase])
            if structure_set:
                drawn = self.stamp(ct_files.structure_set({"nodule": mask}))
                series, study, space = Dataset(), Dataset(), Dataset()
                series.SeriesInstanceUID = slices[0].SeriesInstanceUID
                study.RTReferencedSeriesSequence, space.RTReferencedStudySequence = (
                    [series],
                    [study],
                )
                drawn.ReferencedFrameOfReferenceSequence, drawn.SeriesInstanceUID = (
                    [space],
                    generate_uid(),
                )
            else:
                drawn = ct_files.segmentation(slices, mask.voxels, ["nodule"])
            phases[phase] = slices, drawn, mask.voxels
        return phases, row


def _volume(path):
    image = SimpleITK.ReadImage(path)
    return ct_files.Scan(SimpleITK.GetArrayFromImage(image), (0.6, 0.6, 1.25), (0, 0, 0))


def _with_name(grey):
    picture = Image.fromarray(grey)
    ImageDraw.Draw(picture).text((16, 176), NAME, 255)
    return np.asarray(picture)


def _files(folder, method):
    (folder / "inbox").mkdir(parents=True, exist_ok=True)
    return Files(folder, f"synthetic-{method}")


def _trained(folder, cohort, method, covariates, more):
    files = _files(folder, method)
    files.save("cohort.csv", cohort)
    cohort_keys = f'outcome = "malignant"\ncovariates = {json.dumps(covariates)}'
    files.write(cohort_keys, method=method, more=more, schedule='timezone = "UTC"')
    promote(files)
    return files


def promote(files):
    api.train(files.study)
    api.promote(files.study, override="The cohort is synthetic, and tiny.")


def ultrasound_study(folder):
    cohort = ultrasound.generate(folder, 48, 0).drop(columns=["thyroid_mask", "muscle_mask"])
    more = f'[outline]\nlearn = true\nbackbone = "small"\nepochs = 12\n{_MODEL}'
    return _trained(folder, cohort, "ultrasound-radiomics", ["age", "sex"], more)


def ct_study(folder):
    cohort = ct.generate(folder, 40, 0)
    cohort = cohort.drop(columns=cohort.filter(regex="repeat|second").columns)
    more = f'[features]\nphases = ["unenhanced", "arterial"]\nfilters = "original"\n{_MODEL}'
    return _trained(folder, cohort, "ct-nomogram", ["age", "tirads"], more)
