"""The local web app in which people answer."""
