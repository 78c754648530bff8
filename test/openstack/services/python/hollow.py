"""Cinder's volume driver."""

from cinder.volume import driver


class HollowDriver(driver.VolumeDriver):
    """Volumes that go through all of Cinder's states, and hold no data."""

    VERSION = "1.0"

    def _succeed(self, *_args: object, **_kwargs: object) -> None:
        """With no data there is no work."""

    check_for_setup_error = _succeed
    create_volume = extend_volume = delete_volume = _succeed
    create_export = ensure_export = remove_export = _succeed
    terminate_connection = _succeed

    def clone_image(self, *_args: object, **_kwargs: object) -> tuple[None, bool]:
        """Claims to have cloned, so that Cinder does not try to write the image to a device."""
        return None, True

    def initialize_connection(self, *_args: object, **_kwargs: object) -> dict[str, object]:
        return {"driver_volume_type": "local", "data": {"device_path": "/dev/null"}}

    def get_volume_stats(self, *_args: object, **_kwargs: object) -> dict[str, object]:
        return {
            "volume_backend_name": "hollow",
            "vendor_name": "kcl",
            "driver_version": self.VERSION,
            "storage_protocol": "iSCSI",
            "total_capacity_gb": "infinite",
            "free_capacity_gb": "infinite",
            "reserved_percentage": 0,
        }
