"""Python imports this as each service starts.

The services allocate many objects and have memory to spare, so collecting garbage rarely saves CPU.
"""

import gc

gc.set_threshold(100_000, 20, 100)
