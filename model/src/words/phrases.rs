//! What documentation says in stock phrases, as patterns for [`super::Prose::find`].

/// Words with which a sentence holds only at times, or only gives an example.
pub const HEDGES: &str =
    "if when whenever unless only otherwise except typically usually normally recommended example eg";
pub const DENIALS: &str = "not never";
pub const RELEASES: &str = "free* releas* destroy* delet* dealloc* dispos* close closes closed";

pub const MAY_BE_NULL: &str =
    "may/can also? be a? null/nullptr|or null/nullptr to/for|pass null/nullptr to/for|is optional";
pub const NOT_NULL: &str =
    "must/may/can/should/shall not/never be a? null/nullptr|cannot be null/nullptr|must be non -? null";

pub const RANGE: &str = "between _ and _|_ to/through/../.../- _|[ _ , _ ]";
pub const AT_MOST: &str = "at most _|no/not be? more/greater/larger than _|not exceed _|be <= _";
pub const BELOW: &str = "be/is less/smaller than _|be/is below/< _";
pub const AT_LEAST: &str = "at least _|no/not be? less/smaller than _|be >= _";
pub const ABOVE: &str = "be greater/larger/more than _|be > _";
pub const POSITIVE: &str = "must be positive";
pub const NOT_NEGATIVE: &str = "must not be negative|must be non -? negative";
/// With these, the library promises to cope with a number outside its range.
pub const COPES: &str =
    "out of range|out-of-range|outside|invalid|clamp|clip|reject|other value|any value|unsupported|not valid";

/// Said of a pointer: a count, then what it counts.
pub const HOLDS: &str = "least/exactly/hold/holds/be/is/of/to _ _|room/space for _ _|_ - _ buffer/array/block";
/// The same, where the blank is a function that gives the size.
pub const HAS_ROOM: &str = "room/space for _|at least _|be/hold/holds _ (";
pub const NOT_WHOLE: &str = "terminat* nul up";
pub const BYTES: &str = "byte bytes octet octets";
pub const ELEMENTS: &str = "char chars character characters element elements entries items values samples ints";
/// Said of a number: the pointer that it measures.
pub const MEASURES: &str = "length/size/capacity of the? _|bytes/characters/chars/elements/entries/items in/at the? _";

/// Said of a result or an out-parameter.
pub const CALLER_RELEASES: &str = "caller must/should free/release/destroy/delete/close|caller frees/owns/releases\
    |caller is responsible|must/should be freed/released/destroyed/deleted|freed/released by the caller\
    |free/release/destroy/close/delete it/this/them with/using/by|free/release/destroy with/using";
pub const LENT: &str = "must/should not be freed/released/deleted|do/must/should not free/release/delete|don t free\
    |still owned|is borrowed|is owned by the library|statically allocated";

/// Said of an argument.
pub const MUST_OUTLIVE: &str =
    "must outlive|must remain/stay valid/alive/allocated|must be kept alive/valid|is/are not copied";
pub const FOR_THE_CALL: &str = "during duration";
pub const IS_COPIED: &str = "is/are copied|need not outlive|is/are not kept/retained";
/// The blank is the argument.
pub const KEEPS: &str = "keeps/stores/retains/holds a pointer/reference to the? _|does not copy the? _";
pub const COPIES: &str = "makes/keeps/stores a/its own? copy of the? _";

/// Said of a function. The blank is another.
pub const COMES_BEFORE: &str = "must/should/only be called/set/used/done/made before calling? _\
    |has/have/needs/need to be called/set/used/done/made before calling? _|call this/it function? before calling? _";
pub const NOT_AFTER: &str = "not/never/cannot be called/set/used/changed after/once calling? _";
pub const ONCE: &str = "called/it/this only/exactly once|only be called once|at most once|once per process/program";
/// Said of a callback, in a sentence that names functions.
pub const MAY_CALL: &str =
    "may/can safely? call|is safe/legal/allowed/fine to call|may/can be called from/inside/within";
/// The blank is a result.
pub const RETURNS: &str = "returns/returned _";
/// Words.
pub const SEVERAL: &str = "they these";
pub const EVERY_TIME: &str = "each every again thread";

// These are plain text, for `Prose::quote`.
pub const NOTHING_AFTER: &str = "may be called afterwards|may be called after|can be called after|must be the last";
pub const NO_CYCLES: &str = "cycle|circular|inside itself|contain itself|its own descendant|its own ancestor";
pub const TAKES: &str = "takes ownership|take ownership|takes over|ownership is transferred|ownership passes|owns it from\
                         |then belongs to|takes responsibility|takes the responsibility|steals the reference";
pub const GIVES: &str = "caller must free|caller frees|caller owns|caller is responsible|must be freed|to the caller\
                         |must be released|freed by the caller";
pub const LENDS: &str = "still owned|must not be freed|do not free|not be freed|don't free|borrowed";
pub const STAYS_OPEN: &str = "not close|not be closed|never close|left open|leaves|stays open|remains open";
pub const ZERO_SUCCEEDS: &str = "0 on success|0 if success|0 for success|0 in case of success";
pub const COUNT_SUCCEEDS: &str = "> 0 on|>0 on|>= 0 on|>=0 on";
pub const ONE_SUCCEEDS: &str =
    "1 on success|true on success|non-zero on success|nonzero on success|1 if the function succeeded";
pub const UNUSABLE: &str = "can only be freed|may only be freed|can only be destroyed|may only be destroyed\
                            |can only be closed|may only be closed|only valid operation|must not be used again\
                            |must not be called again|is unusable|becomes unusable|no longer usable";
pub const PRIVATE: &str = "private|internal";
pub const NOT_FOR_CALLERS: &str = "private|internal|read-only|read only|not visible|do not ";
pub const PLAIN_FREE: &str = " free()| free(3)|`free(|(free(|#free(|'free(|*free(";
pub const NEVER_RETURNS: &str = "must not return|never return|should not return|does not return";
pub const GIVES_COUNT: &str = "number of bytes|how many|bytes read|bytes written";
pub const GIVES_STATUS: &str = "0 on success|zero on success|non-zero to|nonzero to|non-zero on|nonzero on";
pub const NONZERO_STOPS: &str = "non-zero to stop|nonzero to stop";
pub const ZERO_GOES_ON: &str = "non-zero to|nonzero to|0 to continue";
pub const REPEATS: &str = "the next |call again|repeatedly|until it returns";
pub const CLOSES: &str = "close|takes ownership";
