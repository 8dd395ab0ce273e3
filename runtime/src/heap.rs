//! Keeps the runtime's own memory in glibc's heap, which nothing else uses once ASan has replaced `malloc`.
//!
//! There it is out of the way of the library's overflows, it is not mistaken for the library's leaks, and it costs no
//! red zones or quarantine.

use std::alloc::{GlobalAlloc, Layout};

unsafe extern "C" {
    safe fn __libc_malloc(size: usize) -> *mut u8;
    fn __libc_realloc(block: *mut u8, size: usize) -> *mut u8;
    fn __libc_free(block: *mut u8);
}

/// What `malloc` guarantees. ASan intercepts `__libc_memalign`, so anything stricter is done by hand.
const MALLOC_ALIGNMENT: usize = 16;

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

// SAFETY: blocks come from `malloc` with the size and alignment asked for, and go back to it by their true start.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() <= MALLOC_ALIGNMENT {
            return __libc_malloc(layout.size());
        }
        let start = __libc_malloc(layout.size() + layout.align());
        if start.is_null() {
            return start;
        }
        let block = start.map_addr(|start| (start + 1).next_multiple_of(layout.align()));
        // SAFETY: both are multiples of 16 and `block` is the greater, so there is room for the start before it.
        unsafe { block.cast::<*mut u8>().sub(1).write(start) };
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `alloc` returned the block for this layout.
        unsafe {
            __libc_free(if layout.align() <= MALLOC_ALIGNMENT { block } else { block.cast::<*mut u8>().sub(1).read() });
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: `alloc` returned the block for this layout, and the caller vouches for the new size.
        unsafe {
            if layout.align() <= MALLOC_ALIGNMENT {
                return __libc_realloc(block, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}
