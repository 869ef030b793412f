// Everything that needs no other library. The adapters, such as lotcast/llama.h, are separate.
#pragma once

#include "lotcast/balance.h"
#include "lotcast/device.h"
#include "lotcast/group.h"
#include "lotcast/sampling.h"
