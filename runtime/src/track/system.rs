//! What tracking needs to know of Linux, glibc and ASan on x86-64.

use std::ffi::{c_char, c_int, c_void};
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;

#[repr(C)]
struct LoadedObject {
    base: usize,
    name: *const c_char,
    segments: *const Segment,
    segment_count: u16,
    loads: u64,
    unloads: u64,
    tls_module: usize,
    tls_data: usize,
}

#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    file_offset: usize,
    address: usize,
    physical_address: usize,
    file_size: usize,
    size: usize,
    alignment: usize,
}

/// The part of glibc's `FILE` that its ABI fixes.
#[repr(C)]
struct GlibcFile {
    buffers: [usize; 13],
    next: *mut GlibcFile,
    descriptor: c_int,
}

type Visitor = unsafe extern "C" fn(*const LoadedObject, usize, *mut c_void) -> c_int;

unsafe extern "C" {
    fn mmap(address: *mut c_void, size: usize, protection: c_int, flags: c_int, fd: c_int, offset: i64) -> *mut c_void;
    fn munmap(address: *mut c_void, size: usize) -> c_int;
    fn dl_iterate_phdr(visit: Visitor, data: *mut c_void) -> c_int;
    fn pthread_self() -> usize;
    fn stat(path: *const c_char, status: *mut [u64; 18]) -> c_int;
    fn fcntl(fd: c_int, command: c_int, ...) -> c_int;
    fn close(fd: c_int) -> c_int;
    fn __fpurge(file: *mut GlibcFile);
    fn fclose(file: *mut GlibcFile) -> c_int;
    fn free(block: *mut c_void);
    #[link_name = "_ZdlPv"]
    fn operator_delete(block: *mut c_void);
    #[link_name = "_ZdaPv"]
    fn operator_delete_array(block: *mut c_void);
    fn __sanitizer_get_allocated_begin(address: *const c_void) -> *const c_void;
    fn __sanitizer_get_allocated_size(block: *const c_void) -> usize;
    static mut _IO_list_all: *mut GlibcFile;
    static __libc_stack_end: usize;
}

/// Maps zeroed memory that ASan's allocator knows nothing of, at `address` or, if that is zero, anywhere.
pub(crate) fn map_pages(address: usize, size: usize) -> Option<*mut u8> {
    const READ_WRITE: c_int = 3;
    const PRIVATE_ANONYMOUS_NORESERVE: c_int = 0x4022;
    // SAFETY: without MAP_FIXED the address is a hint, and no mapping is replaced.
    let start = unsafe { mmap(address as _, size, READ_WRITE, PRIVATE_ANONYMOUS_NORESERVE, -1, 0) };
    (start as isize != -1 && (address == 0 || start as usize == address)).then_some(start.cast())
}

/// Types for which all zeros is a value.
pub trait Plain: Copy {}
impl Plain for (usize, u64) {}
impl Plain for (usize, usize) {}

/// An array outside the heap. The scan for pointers does not look into it, nor does LeakSanitizer.
pub struct Pages<T: Plain>(NonNull<T>, usize);

impl<T: Plain> Pages<T> {
    pub const fn empty() -> Self {
        Self(NonNull::dangling(), 0)
    }

    pub fn zeroed(len: usize) -> Option<Self> {
        Some(Self(NonNull::new(map_pages(0, len * size_of::<T>())?.cast())?, len))
    }
}

impl<T: Plain> Deref for Pages<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the mapping holds this many values, and is ours.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr(), self.1) }
    }
}

impl<T: Plain> DerefMut for Pages<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.0.as_ptr(), self.1) }
    }
}

impl<T: Plain> Drop for Pages<T> {
    fn drop(&mut self) {
        if self.1 > 0 {
            // SAFETY: the mapping is ours, and nothing borrows it.
            unsafe { munmap(self.0.as_ptr().cast(), self.1 * size_of::<T>()) };
        }
    }
}

/// Gives each range of memory that outlives an input: globals, this thread's thread-locals and keys, and its stack.
pub fn for_each_root(mut visit: &mut dyn FnMut(Range<usize>)) {
    /// Covers the part of glibc's thread descriptor that holds the values of `pthread_setspecific`.
    const DESCRIPTOR_SIZE: usize = 2048;
    const MAX_STACK: usize = 1 << 28;

    unsafe extern "C" fn each(object: *const LoadedObject, _size: usize, visit: *mut c_void) -> c_int {
        const LOAD: u32 = 1;
        const TLS: u32 = 7;
        const WRITABLE: u32 = 2;
        // SAFETY: the loader describes one object, and passes on the pointer given to it below.
        let (object, visit) = unsafe { (&*object, &mut *visit.cast::<&mut dyn FnMut(Range<usize>)>()) };
        // SAFETY: the loader gives the array with its length.
        for segment in unsafe { std::slice::from_raw_parts(object.segments, object.segment_count.into()) } {
            match segment.kind {
                LOAD if segment.flags & WRITABLE != 0 => {
                    visit(object.base + segment.address..object.base + segment.address + segment.size);
                }
                TLS if object.tls_data != 0 => visit(object.tls_data..object.tls_data + segment.size),
                _ => {}
            }
        }
        0
    }

    // SAFETY: `each` expects this type of pointer, and the other two only read what glibc set at start-up.
    let (descriptor, stack_end) = unsafe {
        dl_iterate_phdr(each, (&raw mut visit).cast());
        (pthread_self(), __libc_stack_end)
    };
    visit(descriptor..descriptor + DESCRIPTOR_SIZE);
    let here = &raw const descriptor as usize;
    if stack_end.wrapping_sub(here) < MAX_STACK {
        visit(here..stack_end);
    }
}

/// The live heap block that an address points into.
pub fn block_at(address: usize) -> Option<Range<usize>> {
    // SAFETY: the first accepts any address, and the second is given a block that the first found.
    unsafe {
        let start = __sanitizer_get_allocated_begin(address as _);
        (!start.is_null()).then(|| start as usize..start as usize + __sanitizer_get_allocated_size(start))
    }
}

/// Frees a block in the way it was allocated, since ASan reports any other. Gives whether that way was known.
///
/// # Safety
/// `block` is the start of a live heap block that nothing will use again.
pub unsafe fn release(block: usize) -> bool {
    const ALLOCATED: u8 = 2;
    // ASan has no interface for this. Its 16-byte header starts with a state, and then a byte with the allocator in the
    // low two bits and any requested alignment in the high four.
    // SAFETY: the header precedes every block, and the caller gives the block up.
    unsafe {
        let [state, details] = ((block - 16) as *const [u8; 2]).read_volatile();
        match (state, details & 3, details >> 4 & 7) {
            (ALLOCATED, 1, _) => free(block as _),
            (ALLOCATED, 2, 0) => operator_delete(block as _),
            (ALLOCATED, 3, 0) => operator_delete_array(block as _),
            _ => return false,
        }
    }
    true
}

pub fn thread_count() -> Option<u64> {
    const LINKS: usize = 2;
    let mut status = [0; 18];
    // SAFETY: the array is the size of `struct stat`.
    let found = unsafe { stat(c"/proc/self/task".as_ptr(), &mut status) } == 0;
    found.then(|| status[LINKS].saturating_sub(2))
}

pub fn is_open(descriptor: c_int) -> bool {
    const GET_FLAGS: c_int = 1;
    // SAFETY: only asks.
    unsafe { fcntl(descriptor, GET_FLAGS) >= 0 }
}

/// # Safety
/// No Rust value owns the descriptor.
pub unsafe fn close_descriptor(descriptor: c_int) {
    // SAFETY: as the caller promises.
    unsafe { close(descriptor) };
}

/// The address of the variable through which glibc keeps every stream reachable.
pub fn stream_list() -> usize {
    &raw const _IO_list_all as usize
}

/// Each open `FILE` and its descriptor, which is negative for a stream in memory. The one just given may be closed.
pub fn streams() -> impl Iterator<Item = (usize, c_int)> {
    // SAFETY: no other thread opens or closes streams between inputs.
    let mut next = unsafe { _IO_list_all };
    std::iter::from_fn(move || {
        // SAFETY: the list links only open streams.
        let file = unsafe { next.as_ref() }?;
        let item = (next as usize, file.descriptor);
        next = file.next;
        Some(item)
    })
}

/// Closes a stream without flushing it, since its buffer may be gone.
///
/// # Safety
/// `stream` came from [`streams`], and nothing will use it again.
pub unsafe fn close_stream(stream: usize) {
    let file = stream as *mut GlibcFile;
    // SAFETY: as the caller promises.
    unsafe {
        __fpurge(file);
        fclose(file);
    }
}
