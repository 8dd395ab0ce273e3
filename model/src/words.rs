//! The one lexicon: what names suggest, and what documentation says in stock phrases.
//!
//! A fact that a name decides has the source [`crate::contract::Source::Name`], and is never firm.

pub mod phrases;
mod prose;
mod ranges;

pub use prose::{Prose, RESULT, Said, Sentence};

/// The lower-case words of an identifier in any style. Digits part words and are dropped.
pub fn split(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.chars().collect();
    let mut words = vec![String::new()];
    for (at, &letter) in letters.iter().enumerate() {
        let before = at.checked_sub(1).map_or('_', |before| letters[before]);
        let starts_word = letter.is_uppercase()
            && (before.is_lowercase() || letters.get(at + 1).is_some_and(|next| next.is_lowercase()));
        if starts_word || !letter.is_alphabetic() {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| letter.is_alphabetic()) {
            word.extend(letter.to_lowercase());
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

/// Whether a word of `name` is in the space-separated `list`. There, `*len` is any word with that ending, `len*`
/// any with that start, and `*len*` any with that inside.
pub fn has(name: &str, list: &str) -> bool {
    split(name).iter().any(|word| is(word, list))
}

pub fn is(word: &str, list: &str) -> bool {
    list.split(' ').any(|entry| match (entry.strip_prefix('*'), entry.strip_suffix('*')) {
        (Some(_), Some(_)) => word.contains(entry.trim_matches('*')),
        (Some(ending), _) => word.ends_with(ending),
        (_, Some(start)) => word.starts_with(start),
        _ => word == entry,
    })
}

/// How much of `b` also appears in `a`, from 0 to 100.
pub fn likeness(a: &str, b: &str) -> i32 {
    let (first, second) = (split(a), split(b));
    let related =
        |a: &String, b: &String| a == b || (a.len().min(b.len()) >= 3 && (a.starts_with(b) || b.starts_with(a)));
    let shared = second.iter().filter(|word| first.iter().any(|other| related(word, other))).count();
    (100 * shared / second.len().max(1)) as i32
}

/// A comment in lower case, on one line.
pub fn flatten(doc: &str) -> String {
    doc.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

/// Whether a flattened comment holds any of the `|`-separated phrases.
pub fn says(doc: &str, phrases: &str) -> bool {
    !doc.is_empty() && phrases.split('|').any(|phrase| doc.contains(phrase))
}

pub fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

// Sizes and counts.
pub const LENGTH: &str = "*len *length *size sz *count cnt n nb num* *bytes nchars nitems nelem* nmemb nsamples cap \
                          capacity avail* room argc cb cch max";
pub const NOT_LENGTH: &str = "*flag *flags *option *options opts mode type kind index idx *offset off pos position \
                              start id level code version enc encoding format fd line value seed port family";
/// Surely a size, where [`LENGTH`] only may be one.
pub const SIZE: &str = "*len *length *size";
/// A size, or a table of them.
pub const SIZES: &str = "*len *length *lengths *size *sizes *bytes n";
/// Of a whole block, and never of one item in it.
pub const TOTAL: &str = "*len *length *bytes";
pub const SHARES: &str = "reference alias shallow";
pub const BOUND: &str = "bound";
pub const IN_BYTES: &str = "*bytes *size";
pub const CAPACITY: &str = "len maxlen max";
/// How many elements or arguments there are.
pub const COUNT: &str = "count n num* argc";
/// A function that says how many elements there are.
pub const MEASURE: &str = "count size len length num*";
/// How far a call got.
pub const PROGRESS: &str = "*offset pos consumed used read";
pub const LIMIT: &str = "limit limits max maximum threshold";
pub const MEMORY: &str = "mem memory heap malloc";
pub const EXPONENT: &str = "*bits log* shift order";
/// Words in the name of a length that do not say what it measures.
pub const LENGTH_FILLER: &str = "len length size count num n next avail p ptr of out outlen";

// Images.
pub const WIDTH: &str = "*width w cols columns";
pub const HEIGHT: &str = "*height h rows lines";
pub const STRIDE: &str = "*stride *pitch";
pub const DIMENSION: &str = "*width *height";
pub const CHANNELS: &str = "channels components";
/// A third factor beside a width and a height.
pub const PER_PIXEL: &str = "channel* components bpp depth";
pub const STRIDES: &str = "strides pitches";

// Other numbers.
pub const INDEX: &str = "index idx which nth slot row col column";
pub const FLAGS: &str = "*flags *options";
pub const MAY_BE_FLAGS: &str = "*flag *flags *option *options opt opts mode mask";
pub const VERSION: &str = "version ver abi structsize";
pub const DESCRIPTOR: &str = "fd fildes";
pub const TIMEOUT: &str = "timeout* ms millis*";
pub const THREADS: &str = "threads nthreads workers";
pub const START: &str = "start* pos position begin";

// Pointers and fields.
pub const OUTPUT: &str = "out* dst dest* result* to target";
pub const USER_DATA: &str = "user* *opaque ctx ctxt context arg cookie closure priv* client* baton payload";
pub const PATH: &str = "*path filename fname pathname file";
pub const POSITION: &str = "pos position it iter where";
pub const INPUT: &str = "in input src source";
/// Surely written, where [`OUTPUT`] only may be.
pub const SURE_OUTPUT: &str = "out output dst dest";
pub const BUFFER: &str = "buf buffer";
pub const CURSOR: &str = "start at pos position cur cursor from range";
pub const END_POINTER: &str = "*end last limit stop";
/// Surely a file's name, where [`PATH`] only may be one.
pub const FILE_NAME: &str = "filename fname pathname";
pub const FORMAT: &str = "fmt format msg message";
/// A `void *` that is no handle.
pub const CALLERS_OWN: &str = "user* opaque data";
/// A `void *` that is no cursor.
pub const CONTENT: &str = "user* opaque data buf* ptr key value";
pub const UNUSED: &str = "reserved* pad padding unused private";
pub const DIAGNOSIS: &str = "err* warning* status";
pub const JUMP_BUFFER: &str = "*jmpbuf jmp";

// Types.
/// In the name of a `void *` type that stands for any memory.
pub const ANY_POINTER: &str = "void* ptr pointer gpointer";
/// In the name of a type.
pub const ITERATOR: &str = "*iterator iter";
pub const BOOLEAN: &str = "*bool *boolean";
pub const CHARACTER: &str = "char gchar text";
pub const PLAIN_INTEGER: &str = "int uint size ssize u i s long ulong";

// Functions.
pub const DESTROY: &str = "*free *destroy *delete del *close release unref decref dispose end fini* cleanup deinit \
                           term terminate drop done discard uninit shutdown";
pub const CREATE: &str = "new create* make *open alloc* dup* copy clone parse* read* load* compile build init*";
/// Surely makes an object, where [`CREATE`] only may.
pub const MAKES: &str = "new* create* open*";
pub const BEGIN: &str = "begin cbegin rbegin crbegin";
pub const END: &str = "end cend rend crend";
/// A function that returns a position, which is the end if there is none.
pub const SEEKS: &str = "find erase bound search next";
/// Surely a destructor, where [`DESTROY`] only may be one.
pub const FREES: &str = "*free *destroy *delete release unref decref dispose";
pub const FREES_AT_ONCE: &str = "free delete destroy";
pub const UNREFERENCES: &str = "unref decref";
pub const EMPTIES: &str = "delete destroy erase clear";
pub const DETACHES: &str = "detach* take steal pop remove* unlink extract release shift dequeue";
pub const DUPLICATES: &str = "dup* clone copy";
pub const BUILDS: &str = "parse compile build";
pub const ALLOCATES: &str = "*malloc *calloc *realloc";
pub const GIVES_ROOM: &str = "*alloc *buffer buf";
/// Surely prepares an object, where [`STARTS`] only may.
pub const PREPARES: &str = "init* begin";
pub const STARTS: &str = "init* begin start open";
/// Prepares the whole library.
pub const SETS_UP: &str = "init* setup startup start";
pub const PREDICATE: &str = "is has";
pub const VALIDATES: &str = "validate valid verify check sane";
pub const ASKS: &str = "get is";
pub const FILLS: &str = "*read *gets recv get";
pub const OPENS_FILE: &str = "*file *open load save";
pub const WRITES_OUT: &str = "*write* *save* dump* print* out* export store";
pub const WRITES: &str = "*write*";
pub const RUNS_LOOP: &str = "dispatch loop run wait poll";
pub const ADVANCES: &str = "next step pull poll";
pub const PULLS: &str = "next pull poll";
pub const CONSUMES: &str = "*read scan parse decode";
/// Makes an object as it was when it was new. `clear` often means that it is finished with.
pub const RESETS: &str = "*reset reinit reinitialize restart";
pub const CONFIGURES: &str = "set reset header info";
pub const OF_MANY: &str = "list all";

/// In a sentence whose duty outlasts the call.
pub const LATER_OR_LIMIT: &str = "before after until while then most least exceed longer larger less than same";

// Callbacks.
pub const ERROR_HANDLER: &str = "err* fatal panic fail* die abort";
pub const ALLOCATOR: &str = "*alloc alloc*";
pub const REALLOCATOR: &str = "*realloc* resize";
pub const SOURCE: &str = "*read read* recv* in input fill source get* pull";
pub const SINK: &str = "*write write* send* out output sink put* emit";
pub const SEEK: &str = "*seek*";
pub const SKIP: &str = "skip*";
pub const TELL: &str = "tell* *tell pos position";
pub const FILE_SIZE: &str = "size* *size length len";
pub const END_OF_FILE: &str = "eof* *eof";
pub const CLOSE: &str = "close* *close";
/// How a file is opened.
pub const MODE: &str = "mode";

// Constants.
pub const NO_WAITING: &str = "nonblock* nowait dontwait";
pub const GO_ON: &str = "ok continue success";
pub const ERROR: &str = "err error";
pub const DENIAL: &str = "no none";
/// A run of constants that the library gives, and does not take.
pub const NO_ARGUMENT: &str = "err error ok version";
/// The last of an enum, which is no choice.
pub const SENTINEL: &str = "count num* last end sentinel total force";
pub const REQUEST: &str = "get set opt option ctl request";
pub const NUMBER_REQUEST: &str = "reset level size limit max min count mode depth width";
pub const CALLBACK_REQUEST: &str = "callback cb *function fn func handler hook";
pub const TEXT_REQUEST: &str = "name string str path text label";
pub const QUERY: &str = "get query";
pub const POINTER: &str = "ptr pointer";
pub const GOOD: &str = "ok success* none noerr* good";
pub const BAD: &str = "err* *error fail* invalid bad nomem";
pub const FINISHED: &str = "end eof eos done finished";
/// Words that too many parameters and prefixes share to tie one to the other.
pub const VAGUE: &str =
    "type types flag flags mask size num max min data value val option options opt mode set get info len";

/// In the name of a type whose values stand for something.
pub const CODE_TYPE: &str = "*type *kind *index *level *flag *flags";
/// In the name of an enum's last value, which only counts the others.
pub const ENUM_COUNT: &str = "count last max num end";
/// In the name of a function after which an object is finished with.
pub const ENDINGS: &str = "*finish finished final finalize finalise *close end stop shutdown done term terminate abort \
                           cleanup fini deinit";
/// In the name of a function that leaves checks to its caller, and in a comment that says so.
pub const UNCHECKED: &str = "unsafe unchecked";
pub const WARNS: &str = "might crash|may crash|will crash|trusted input only";
/// In the name, and in the comment, of a function whose result does not depend on what it was made from.
pub const COPIES: &str = "copy clone dup duplicate snapshot";
const INDEPENDENT: &str = "independent|remains valid|stays valid|its own copy|deep copy|may be freed|can be freed";

/// The sentences of a comment.
pub fn sentences(doc: &str) -> impl Iterator<Item = &str> {
    doc.split("\n\n").flat_map(|text| text.split(". ")).flat_map(|text| text.split(".\n")).map(str::trim)
}

/// Whether a sentence lays a duty on the caller, other than those that every driver keeps.
pub fn obliges(sentence: &str) -> bool {
    const DUTY: &str = "must|only if|only after|only before|only be |may only|can only|at least|is undefined|do not call|has to |required";
    const KEPT: &str = "null|nul-|terminated|free|release|destroy|delete|outlive|remain valid|stay valid";
    const OF_THE_BUILD: &str = "be built with|be compiled with|be linked with|be installed";
    let text = flatten(sentence);
    let ordered = says(&text, " before | after ") && says(&text, "call|should|need");
    let promises = says(&text, "always allowed|guaranteed| will ") && !says(&text, "must|only ");
    (says(&text, DUTY) || ordered)
        && !promises
        && !says(&text, KEPT)
        && !says(&text, OF_THE_BUILD)
        && !text.trim_start_matches(['@', '\\']).starts_with("return")
}

/// Whether documentation promises that what a call makes or fills depends on nothing that it was given.
pub fn promises_independence(doc: &str) -> bool {
    let doc = flatten(doc);
    says(&doc, INDEPENDENT) && !says(&doc, "not |n't|until|as long as")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_promise_or_a_note_on_building_is_no_duty() {
        assert!(obliges("The buffer must hold at least 16 bytes"));
        assert!(!obliges("At least one byte is always allowed"));
        assert!(!obliges("The library must be built with tables to use this"));
    }

    #[test]
    fn splits_names_in_every_style() {
        assert_eq!(split("XMLParser_setUTF8Mode"), ["xml", "parser", "set", "utf", "mode"]);
        assert!(has("srcLen", LENGTH) && has("buflen", LENGTH) && !has("lend", LENGTH));
        assert!(has("gzwrite64", "*write*") && has("xreallocator", "*realloc*") && !has("writ", "*write*"));
    }
}
