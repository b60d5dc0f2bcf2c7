//! What becomes a command's exit status.

/// How a command that did its job ends. An error ends it with status 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Nothing wrong, or only warnings.
    Fine = 0,
    FoundProblem = 1,
}

impl Outcome {
    pub fn problem_if(found: bool) -> Self {
        if found {
            Self::FoundProblem
        } else {
            Self::Fine
        }
    }
}
