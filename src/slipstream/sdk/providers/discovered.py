"""A warm parent imports this, so that its children need not each read the providers' entry points."""

from slipstream.sdk.providers.manager import installed_providers

installed_providers()
