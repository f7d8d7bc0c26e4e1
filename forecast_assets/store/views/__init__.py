"""Every hand-written view. A `View` declared in any module here is created wherever the archive is opened."""
