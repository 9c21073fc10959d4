from tests.servers import azure, azurite, bucket, gcs, moto, s3

__all__ = ["azure", "azurite", "bucket", "gcs", "moto", "s3"]
