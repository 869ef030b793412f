"""lotcast as vLLM's sampler.

hooks.py is the only module that finds or changes anything of vLLM's. requests.py turns requests
into options, step.py makes a step's call, and reports.py puts logprobs into vLLM's form.
"""

from .hooks import install

__all__ = ["install"]
