#pragma once

// VulkanMemoryAllocator, set to find Vulkan's functions at run time and never to abort.

#include "gpu/drivers/vulkan/api.h"

#define VMA_STATIC_VULKAN_FUNCTIONS 0
#define VMA_DYNAMIC_VULKAN_FUNCTIONS 1
#define VMA_STATS_STRING_ENABLED 0
#define VMA_ASSERT(condition) static_cast<void>(0)
#include <vk_mem_alloc.h>
