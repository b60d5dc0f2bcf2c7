//! UCX's transports on an adapter, and how `UCX_TLS` selects among them. From
//! `ucp/core/ucp_context.c` at 1.10 to 1.22.

use crate::{drivers::Driver, model::Settings, version::Version};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Rc,
    Dc,
    Ud,
}

impl Kind {
    /// As `UCX_TLS` names it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Rc => "rc",
            Self::Dc => "dc",
            Self::Ud => "ud",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transport {
    pub name: &'static str,
    pub kind: Kind,
    /// Whether it drives an mlx5 card directly, not through verbs.
    pub is_mlx5: bool,
    /// The words of `UCX_TLS` that stand for it, beside its name.
    aliases: &'static [&'static str],
    /// The words that bring it along, only to set their own connections up.
    serves: &'static [&'static str],
}

/// The preferred one of each kind comes first.
const TRANSPORTS: [Transport; 5] = [
    Transport {
        name: "rc_mlx5",
        kind: Kind::Rc,
        is_mlx5: true,
        aliases: &["rc_x", "rc", "ib"],
        serves: &[],
    },
    Transport {
        name: "rc_verbs",
        kind: Kind::Rc,
        is_mlx5: false,
        aliases: &["rc_v", "rc", "ib"],
        serves: &[],
    },
    Transport {
        name: "dc_mlx5",
        kind: Kind::Dc,
        is_mlx5: true,
        aliases: &["dc_x", "dc", "ib"],
        serves: &[],
    },
    Transport {
        name: "ud_mlx5",
        kind: Kind::Ud,
        is_mlx5: true,
        aliases: &["ud_x", "ud", "ib"],
        serves: &["rc", "rc_x", "dc", "dc_x"],
    },
    Transport {
        name: "ud_verbs",
        kind: Kind::Ud,
        is_mlx5: false,
        aliases: &["ud_v", "ud", "ib"],
        serves: &["rc", "rc_v"],
    },
];
const SHARED_MEMORY: &[&str] = &["sm", "shm", "mm", "posix", "sysv", "xpmem"];

impl Transport {
    fn exists_on(self, driver: &Driver) -> bool {
        (driver.has_dc || !self.is_mlx5) && (driver.has_rc || self.kind == Kind::Ud)
    }

    fn is_called(self, word: &str) -> bool {
        word == self.name || self.aliases.contains(&word)
    }
}

/// The value of `UCX_TLS`.
pub struct List {
    /// It begins with `^`, and names what not to use. An unset variable excludes nothing.
    excludes: bool,
    words: Vec<String>,
}

impl List {
    pub fn of(settings: Settings) -> Self {
        let text = settings
            .text("UCX_TLS")
            .unwrap_or_default()
            .to_ascii_lowercase();
        let words = text.trim_start_matches('^').split(',');
        let words = words.map(|word| word.trim().trim_start_matches('\\').to_owned());
        let mut words: Vec<String> = words.filter(|word| !word.is_empty()).collect();
        if words.iter().any(|word| word == "all") {
            words.clear();
        }
        Self {
            excludes: text.starts_with('^') || words.is_empty(),
            words,
        }
    }

    pub fn allows_shared_memory(&self) -> bool {
        self.has_any(SHARED_MEMORY) != self.excludes
    }

    /// Those that may carry messages.
    pub fn allowed(&self, version: Version, driver: &Driver) -> Vec<Transport> {
        // Before 1.15, excluding `rc` also excludes the UD transports that come with it.
        let goes_too =
            |it: &Transport| self.excludes && !version.since(1, 15) && self.has_any(it.serves);
        let is_allowed = |it: &Transport| {
            it.exists_on(driver) && self.names(*it) != self.excludes && !goes_too(it)
        };
        TRANSPORTS.into_iter().filter(is_allowed).collect()
    }

    /// Those that a worker opens on each port: the allowed ones, and those that set them up.
    pub fn opened(&self, version: Version, driver: &Driver) -> Vec<Transport> {
        let allowed = self.allowed(version, driver);
        let sets_up = |it: &Transport| match self.excludes {
            true => it.kind == Kind::Ud && version.since(1, 15),
            false => self.has_any(it.serves),
        };
        let is_open = |it: &Transport| allowed.contains(it) || it.exists_on(driver) && sets_up(it);
        TRANSPORTS.into_iter().filter(is_open).collect()
    }

    /// Whether it asks for transports on the adapter, and the driver has none of them.
    pub fn asks_only_for_what_is_missing(&self, driver: &Driver) -> bool {
        let mut asked = TRANSPORTS
            .into_iter()
            .filter(|it| self.names(*it))
            .peekable();
        !self.excludes
            && !self.has_any(&["srd"])
            && asked.peek().is_some()
            && asked.all(|it| !it.exists_on(driver))
    }

    /// The list that moves the job from costlier transports to `wanted`, and keeps everything else
    /// in it, such as `cuda`. `None` if it allows no costlier one.
    pub fn moved_to(&self, wanted: Kind, version: Option<Version>) -> Option<String> {
        let costlier = TRANSPORTS.into_iter().take_while(|it| it.kind != wanted);
        let dropped: Vec<Transport> = costlier
            .filter(|it| self.names(*it) != self.excludes)
            .collect();
        if dropped.is_empty() {
            return None;
        }
        let kept = self.words.iter().map(String::as_str);
        if !self.excludes {
            let others = kept.filter(|word| {
                !dropped.iter().any(|it| it.is_called(word)) && *word != wanted.word()
            });
            return Some(
                [wanted.word()]
                    .into_iter()
                    .chain(others)
                    .collect::<Vec<_>>()
                    .join(","),
            );
        }
        if version.is_some_and(|version| !version.since(1, 11)) {
            // These versions cannot exclude. They warn about GPU transports that they lack, and go on.
            return Some(format!(
                "{},sm,self,cuda_copy,cuda_ipc,rocm_copy,rocm_ipc",
                wanted.word()
            ));
        }
        // By full names, since `^rc` would take UD with it before 1.15.
        let excluded: Vec<&str> = kept.chain(dropped.iter().map(|it| it.name)).collect();
        Some(format!("^{}", excluded.join(",")))
    }

    /// The same list without System V shared memory; `None` if it is without already.
    pub fn without_sysv(&self) -> Option<String> {
        let covers_it = |word: &str| matches!(word, "sm" | "shm" | "mm" | "sysv");
        if self.words.iter().any(|word| covers_it(word)) == self.excludes {
            return None;
        }
        let words = self.words.iter().map(String::as_str);
        Some(match self.excludes {
            true => format!("^{}", words.chain(["sysv"]).collect::<Vec<_>>().join(",")),
            false => words
                .filter(|word| !covers_it(word))
                .chain(["posix", "cma"])
                .collect::<Vec<_>>()
                .join(","),
        })
    }

    fn names(&self, transport: Transport) -> bool {
        self.words.iter().any(|word| transport.is_called(word))
    }

    fn has_any(&self, words: &[&str]) -> bool {
        self.words.iter().any(|word| words.contains(&word.as_str()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(text: &str) -> List {
        List::of(Settings(&[("UCX_TLS".into(), text.into())].into()))
    }

    #[test]
    fn a_change_of_transport_keeps_the_rest_of_the_users_list() {
        let moved = |text, kind| list(text).moved_to(kind, None);
        assert_eq!(
            moved("rc,sm,self,cuda", Kind::Dc).unwrap(),
            "dc,sm,self,cuda"
        );
        assert_eq!(moved("ib,rocm", Kind::Ud).unwrap(), "ud,rocm");
        assert_eq!(moved("all", Kind::Dc).unwrap(), "^rc_mlx5,rc_verbs");
        assert_eq!(moved("^tcp,rc", Kind::Ud).unwrap(), "^tcp,rc,dc_mlx5");
        assert_eq!(
            [moved("dc,sm", Kind::Dc), moved("ud_x", Kind::Ud)],
            [None, None]
        );
    }

    #[test]
    fn leaving_system_v_keeps_the_rest_too() {
        assert_eq!(
            list("rc,sm,cuda").without_sysv().unwrap(),
            "rc,cuda,posix,cma"
        );
        assert_eq!(list("^tcp").without_sysv().unwrap(), "^tcp,sysv");
        assert_eq!(
            [list("rc,self").without_sysv(), list("^sysv").without_sysv()],
            [None, None]
        );
    }
}
