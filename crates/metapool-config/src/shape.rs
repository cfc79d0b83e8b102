//! What each level of the `metapool` section means.

/// The key that all of ours sit under, so that they can share a file with the application's.
pub(crate) const ROOT: &str = "metapool";

/// The section for types that have none of their own.
pub(crate) const RESOURCES: &str = "resources";

/// A section that declares resources of one type.
pub(crate) struct TypeSection {
    pub(crate) name: &'static str,
    pub(crate) resource_type: &'static str,
    /// The features of the `metapool` crate that provide the type.
    pub(crate) features: &'static str,
}

/// The type whose resources are made by code, each with a factory of its own.
pub(crate) const OBJECT: &str = "object";

pub(crate) const TYPE_SECTIONS: [TypeSection; 9] = {
    const fn section(
        name: &'static str,
        resource_type: &'static str,
        features: &'static str,
    ) -> TypeSection {
        TypeSection {
            name,
            resource_type,
            features,
        }
    }
    [
        section(
            "datasources",
            "datasource",
            "`postgres`, `mysql` or `sqlite`",
        ),
        section("objects", OBJECT, "`adaptive`, `deadpool` or `bb8`"),
        section("memory", "memory", "`buffers`"),
        section("redis", "redis", "`redis`"),
        section("locks", "lock", "`lock`"),
        section("rate-limiters", "rate-limiter", "`governor`"),
        section(
            "concurrency-limiters",
            "concurrency-limiter",
            "`concurrency`",
        ),
        section("executors", "executor", "`executor`"),
        section("timers", "timer", "`timer`"),
    ]
};

pub(crate) fn type_section(name: &str) -> Option<&'static TypeSection> {
    TYPE_SECTIONS.iter().find(|section| section.name == name)
}

/// What the keys of a map are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Level {
    /// Sections, and the manager's own settings.
    Top,
    Types,
    /// The names of resources.
    Names,
    Settings,
    /// Whitelisted keys.
    Tunable,
    /// Whatever is inside a setting's value.
    Data,
}

impl Level {
    /// Whether `a_b` and `a-b` are the same key here. Names that users choose keep their spelling.
    pub(crate) fn folds_spelling(self) -> bool {
        !matches!(self, Self::Names | Self::Data)
    }

    /// The level of the map under `key`.
    pub(crate) fn under(self, key: &str) -> Self {
        match self {
            Self::Top if key == RESOURCES => Self::Types,
            Self::Top if type_section(key).is_some() => Self::Names,
            Self::Types => Self::Names,
            Self::Top | Self::Names => Self::Settings,
            Self::Settings if key == "tunable" => Self::Tunable,
            Self::Settings | Self::Tunable | Self::Data => Self::Data,
        }
    }
}
