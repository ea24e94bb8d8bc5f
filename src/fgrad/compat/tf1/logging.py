"""`tf.logging`: Python's logger of TensorFlow's name. The dialect itself logs nothing."""

import logging
from logging import DEBUG, ERROR, FATAL, INFO, WARN  # noqa: F401

from fgrad.compat.tf1._refusals import missing_names

_logger = logging.getLogger("tensorflow")
if not _logger.hasHandlers():  # Python's last resort would drop whatever is below a warning.
    _logger.addHandler(logging.StreamHandler())

set_verbosity, get_verbosity = _logger.setLevel, _logger.getEffectiveLevel
debug, info, warning, error = _logger.debug, _logger.info, _logger.warning, _logger.error
warn = warning
__getattr__ = missing_names(__name__)
