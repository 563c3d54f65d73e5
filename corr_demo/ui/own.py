"""The tab in which a visitor names classes and gives them photos. The Classify tab then answers with those."""

from xxhash import xxh3_64_hexdigest

from corr_demo.editing.naming import LONGEST_LABEL
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.shards import jpeg_at
from corr_demo.render import html
from corr_demo.ui.endpoints import Choices, Reply, endpoint, fixtures, form, saved_file
from corr_demo.ui.own_classifiers import MOST_CLASSES, MOST_IN_A_DOWNLOAD, MOST_PHOTOS, Lessons, OwnClassifiers
from corr_demo.ui.showing import Showings
from corr_demo.ui.uploads import UnreadableUploadError


class Teaching(Choices, frozen=True):
    lessons: Lessons
    as_gallery: bool = False


class OwnTab:
    def __init__(self, showings: Showings, classifiers: OwnClassifiers) -> None:
        self._showings, self._classifiers = showings, classifiers

    def build(self, edition: str) -> None:
        limits = {"most_classes": MOST_CLASSES, "most_photos": MOST_PHOTOS, "longest_label": LONGEST_LABEL}
        form("own", "startOwn", edition, **limits)
        endpoint("own", edition, Teaching, self._answer)

    def _answer(self, teaching: Teaching) -> Reply:
        """Embed each new photo, show them all, and say whether they make a classifier yet."""
        showing, lessons, parts = self._showings.latest(), teaching.lessons, html.macros("own_parts")
        if teaching.as_gallery:
            return saved_file("my-gallery.zip", self._classifiers.zipped(lessons, showing))
        thumbnails, unreadable, problem = {}, {}, ""
        for photo in lessons.photos():
            try:
                jpeg = jpeg_at((self._classifiers.shard_of(photo), 0))
                thumbnails[photo] = f"thumbnail-{xxh3_64_hexdigest(jpeg)}", jpeg
            except UnreadableUploadError as error:
                unreadable[photo.upload] = str(error)
        try:
            classes = len(set(self._classifiers.additions(lessons, showing).labels))
        except CorrDemoError as error:
            classes, problem = 0, str(error)
        drawn = {
            f"own-photos-{at}": parts.photos(at, each.photos, thumbnails) for at, each in enumerate(lessons.classes)
        }
        is_partial = lessons.on_top and len(showing.gallery) > MOST_IN_A_DOWNLOAD
        can_download = classes >= (2 if is_partial else 1)
        drawn["own-status"] = parts.status(problem, classes, len(thumbnails), lessons.on_top, is_partial, can_download)
        new = {name: jpeg for name, jpeg in thumbnails.values() if name not in teaching.held}
        album = {"photos": [name for name, _ in thumbnails.values()], "album": parts.album(new)}
        reply = {
            "panels": drawn,
            "settled": {"is_ready": not problem, "can_download": can_download},
            "unreadable_photos": unreadable,
        }
        return reply | album | fixtures(teaching, showing.fixtures)
