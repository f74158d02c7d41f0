/// Defines a builder's methods, each of which takes it, changes it as `$this`, and returns it.
#[doc(hidden)]
#[macro_export]
macro_rules! setters {
    ($this:ident; $($(#[$doc:meta])* fn $name:ident($($arg:ident: $type:ty),*) $body:block)*) => {$(
        $(#[$doc])*
        #[must_use = "the option is set on what this returns"]
        pub fn $name(self, $($arg: $type),*) -> Self {
            let mut $this = self;
            $body
            $this
        }
    )*};
}
