#define VMA_IMPLEMENTATION
#include "gpu/drivers/vulkan/vma.h"
