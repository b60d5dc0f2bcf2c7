pub fn host() {}
