//! Tells an event from a mention of one: in a comment, a command, advice, source code, a variable's
//! value or a counter that stands at zero.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::words::{is_one_of, regex};

/// Whether a line has a word that shows it to be about RDMA.
pub fn has_an_rdma_word(line: &[u8]) -> bool {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"rdma|infiniband|\broce|verbs|ibv_|mlx\d|efadv|\bfi_[a-z]|queue\s*pair|\b(?:qps?|srq|hca|gid|dmabuf|ibgda|ibrc)\b|NET/IB|NET/OFI|\bOFI\b|\bib\s+(?:device|port)",
        )
    });
    WORDS.is_match(line)
}

/// A longer line is many messages that lost their line breaks, so its start does not show what
/// kind of line it is.
const MAX_COMMAND_BYTES: usize = 300;
const NEAR: usize = 120;

/// What stands before words that are only quoted or supposed. `sentence` may come between the
/// supposing and the words, and `adjective` after a denial.
fn mentions(sentence: &str, adjective: &str) -> Regex {
    let supposing = [
        r"\b(?:if|when|whenever|should|unless) (?:you|it|this|that|an?|any|the (?:job|log|run|output|program)s?)\b",
        r"\bin case\b|\bto (?:avoid|prevent|detect|catch|fix)\b|\b(?:avoids|prevents|fixes|fixed)\b",
        r"\b(?:can|may|might|could|will|would) (?:cause|lead to|result in|see|get|fail with|be killed|be sent|receive|print)\b",
        r"\b(?:watch|check|look|scan|search|wait)(?:ing|ed)? (?:\w+ ){0,2}for\b|\bwork-?around for\b|\bretry(?:ing)? (?:on|after)\b",
        r"\bexpected (?:exception|error|failure)\b:?|\bsuch as\b|\bfor example\b|\be\.g\.",
        r"(?:^|[:\]] )(?:fix|avoid|work around)\b",
    ];
    let forms = [
        format!("(?:{}){sentence}", supposing.join("|")),
        // A comment, but not `step # 12`.
        r" # (?:\D.*)?".into(),
        // The subject of a commit, and what a language model is asked.
        r"\b[0-9a-f]{7,40} (?:fix|avoid|work around) .*".into(),
        r"\b(?:HEAD is now at|commit(?: message)?:?) [0-9a-f]{7,40}\b.*".into(),
        r"\b(?:prompts?|question|instruction|generated text)(?: ?\d+)?['\x22]?[:=] ?.*".into(),
        r"\b(?:will|can|may|might|could|would|should) be (?:\w+ )?".into(),
        r"(?:^|[ (`])(?:[ezf]?grep|rg|awk|sed|echo|printf) (?:-\S+ )*(?:'[^']*|\x22[^\x22]*)?".into(),
        r"(?:printf|perror|puts|print|\braise \w+|\blog\w*(?:\.\w+)?) ?\((?:\w+, )?f?(?:'[^']*|\x22[^\x22]*)".into(),
        r"<< ?\x22[^\x22]*".into(),
        format!(r"\b(?:no|without|never|except|catch) {adjective}"),
    ];
    regex(&format!("(?:{})$", forms.join("|")))
}

/// The words of one line, on either side of a message.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub before: &'a [u8],
    pub following: &'a [u8],
}

impl Context<'_> {
    fn just_before(&self) -> &[u8] {
        &self.before[self.before.len().saturating_sub(NEAR)..]
    }

    /// Whether the line is a script's or a program's own text.
    pub fn is_a_script(&self) -> bool {
        static OPENING: LazyLock<Regex> = LazyLock::new(|| {
            let comment = r"#(?:[^#]|$)|//|/\*";
            let command =
                r"\++ |(?:export|declare|alias|trap|elif|while|until|case) |if (?:\[|!|\(|[\x22'])";
            let advice = "you can |an admin |to decide ";
            let test =
                r"\[ ?(?:RUN|OK|PASSED|SKIPPED) ?\]|PASS|ok \d|-- (?:Looking|Performing)|checking ";
            let variable = r"[A-Z][A-Z0-9_]+ ?= ?\S*$";
            Regex::new(&format!(
                "(?-u)^(?:{comment}|{command}|{advice}|{test}|{variable})"
            ))
            .expect("the pattern is fixed")
        });
        self.before.len() < MAX_COMMAND_BYTES && OPENING.is_match(self.before)
    }

    /// Whether the words around an error only speak of it. A library's mark or a failed call is
    /// `exact`: a program's prose may stand before it, so English counts only right before it.
    pub fn is_only_a_mention(&self, is_exact: bool) -> bool {
        static BEFORE_EXACT: LazyLock<Regex> = LazyLock::new(|| {
            mentions(
                r"(?: (?:see|get|says?|prints?|shows?|an?|the|errors?|like|message))*:? [\x22'`]?\w*",
                "",
            )
        });
        static BEFORE: LazyLock<Regex> = LazyLock::new(|| {
            mentions(
                r"(?:[^.,:!?\[]|[.,:][^ ]|(?:Error|failed): |\[Errno){0,80}",
                "(?:[a-z]+ )?",
            )
        });
        match is_exact {
            true => BEFORE_EXACT.is_match(self.just_before()),
            false => BEFORE.is_match(self.just_before()),
        }
    }

    /// Whether the line is from a library that a job's ranks talk through, and not from ssh or an
    /// uploader. `earlier` also has the end of the line before.
    pub fn names_a_library(&self, earlier: &[u8]) -> bool {
        static NAMES: LazyLock<Regex> = LazyLock::new(|| {
            regex(
                r"mca_|btl|oob|gloo|c10d|TCPStore|torch|[nr]ccl|ucx|\bp?mpi|\bpmix?|\bHYD|\bofi\b|RuntimeError: $",
            )
        });
        [self.before, earlier, self.following]
            .iter()
            .any(|it| NAMES.is_match(it))
    }

    /// Whether the message is only supposed, as in `when ibv_reg_mr fails`.
    pub fn is_a_condition(&self) -> bool {
        let last = self
            .before
            .trim_ascii_end()
            .rsplit(|byte| *byte == b' ')
            .next();
        let words = ["when", "if", "whether", "unless", "until"];
        last.is_some_and(|last| is_one_of(last, &words))
    }

    /// Whether what follows shows a count of none, a test that passed, or a quotation's end.
    pub fn did_not_happen(&self) -> bool {
        static FOLLOWING: LazyLock<Regex> = LazyLock::new(|| {
            let counter = r"\w*(?: count| events?| errors?)?\x22? ?[=:] ?(?:0|false|no|none)(?: ?$|[,;)]| \w+[=:])";
            let test =
                r".{0,80}(?:\.\.\. ?ok|\bpassed(?: \[ *\d+%\])?|\(expected\)|as expected\.?) ?$";
            let explained = r"[^\x22]{0,40}\x22 (?:usually|often|means|is|are|errors?|messages?|can|may|happens|occurs)\b";
            regex(&format!("^(?:{counter}|{test}|{explained})"))
        });
        FOLLOWING.is_match(self.following)
    }

    /// Whether the words around a signal's name say that a process got it. `earlier` also has the
    /// line before.
    pub fn reports_a_signal(&self, earlier: &[u8]) -> bool {
        static WRAPPED: LazyLock<Regex> =
            LazyLock::new(|| regex(r"\b(?:exited on|killed by|terminated with|caught) $"));
        static GOT: LazyLock<Regex> = LazyLock::new(|| {
            let verb = r"caught|received|got|exited|exiting|terminated|killed|died|failed|ended|crashed|aborted|stopped|unexpected|fatal|error|severe|bad termination";
            let forms = [
                format!(r"\b(?:{verb})\b[^.]{{0,60}}(?:Signals\.)?"),
                r"(?:signal|exit string): ?\w* ?\(?".into(),
                r"\btasks? [\d,-]+: ".into(),
                r"line \d+: \d+ ".into(),
                r"^\[\d+\][+-]? (?:\d+ )?".into(),
            ];
            regex(&format!("(?:{})$", forms.join("|")))
        });
        static PLANNED: LazyLock<Regex> = LazyLock::new(|| {
            regex(r"handler|handling|\btrap|\bwill\b|install|regist|\w_signals?\b|\bsending\b")
        });
        static ITS_OWN: LazyLock<Regex> =
            LazyLock::new(|| regex(r"^(?:.{0,14}\breceived\b|.{0,14}core dumped| \(0x\w+\) at )"));
        let is_alone = self.before.is_empty() && self.following.trim_ascii().is_empty();
        let before = self.just_before();
        let said = GOT.find(before).map(|it| it.as_bytes());
        is_alone
            || WRAPPED.is_match(earlier)
            || ITS_OWN.is_match(self.following)
            || said.is_some_and(|it| !PLANNED.is_match(it))
    }

    /// Whether the line says that the program goes on another way.
    pub fn says_it_goes_on(&self) -> bool {
        static GOES_ON: LazyLock<Regex> = LazyLock::new(|| {
            regex(
                r"^[^\[]{0,100}?(?:falling back|will fall back|fall(?:s|ing)? ?back to|\b(?:using|going to) [^.]{1,40} instead|\bignor(?:ed|ing)\b|\bcontinuing\b|\bdefaulting to\b|\bretrying\b|carried on|non-fatal|harmless|safe to ignore)",
            )
        });
        GOES_ON.is_match(self.following)
    }

    /// Whether the line says that the program has caught its own error.
    pub fn says_it_recovers(&self) -> bool {
        static RECOVERS: LazyLock<Regex> = LazyLock::new(|| {
            regex(
                r"\b(?:retrying|will retry|trying again|skipping|reducing|halving|lowering|recover(?:ed|ing)|handled|ignoring|(?:using|so) (?:the )?defaults?)\b",
            )
        });
        // Only in its own sentence: PyTorch's advice has such words too.
        let is_a_stop = |byte: &u8| *byte == b'.';
        let before = self.just_before().rsplit(is_a_stop).next();
        let following = self.following.split(is_a_stop).next();
        static DOES_NOT: LazyLock<Regex> = LazyLock::new(|| {
            regex(
                r"\b(?:try|consider|while|not|no more|after) (?:be )?\w+ing\b|\bnot (?:be )?\w+ed\b",
            )
        });
        before
            .into_iter()
            .chain(following)
            .any(|it| RECOVERS.is_match(it) && !DOES_NOT.is_match(it))
    }

    /// Whether a line with a word of failure clearly reports one of RDMA.
    pub fn is_about_rdma(&self, line: &[u8]) -> bool {
        // A path or a package's name may have such a word, and a warning is no failure.
        static INCIDENTAL: LazyLock<Regex> = LazyLock::new(|| {
            regex(r"\S*[/\\]\S*[/\\]\S*|\S+\.(?:so|py|sh|txt|ya?ml|json|log)\b\S*")
        });
        static MILD: LazyLock<Regex> = LazyLock::new(|| {
            regex(
                r"\bwarning\b|<warn>|UCX (?:WARN|DIAG)|\bnote\b|\bhint\b|\bskipp|\bdisabl|\boptional|\bMCA \w+",
            )
        });
        let is_a_count_of_none = self.before.ends_with(b" 0 ");
        !is_a_count_of_none
            && has_an_rdma_word(line)
            && !MILD.is_match(line)
            && has_an_rdma_word(&INCIDENTAL.replace_all(line, &b""[..]))
    }

    /// Whether a setting is commented out, or only advised. `earlier` also has the lines before.
    pub fn is_advice(&self, earlier: &[u8]) -> bool {
        static ON_ITS_LINE: LazyLock<Regex> = LazyLock::new(|| {
            let advising = r"\b(?:set|setting|try|use|using|pass|passing|add|adding|consider|run with|rerun with|with|or|e\.g\.|recommends?|recommended|suggests?|please|should|you can|an admin)\b:?";
            regex(&format!(
                r"^#+ ?(?:export |\w*$)| # .*$|(?:^|[ (]){advising} (?:[^.\[]|\.[^ ]){{0,50}}$"
            ))
        });
        static INTRODUCED: LazyLock<Regex> = LazyLock::new(|| {
            regex(
                r"\b(?:recommend|suggest|consider|try|please|you (?:can|may|should|need))[^.$]{0,80}: [^$]{0,100}$",
            )
        });
        let on_its_line = &self.before[self.before.len().saturating_sub(MAX_COMMAND_BYTES)..];
        ON_ITS_LINE.is_match(on_its_line) || INTRODUCED.is_match(earlier)
    }
}
