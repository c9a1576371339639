# Sets $version and $commit; source it in the repository root. Without git, set RELEASE_TAG.
version=${RELEASE_TAG:-$(git describe --tags --abbrev=0 --match 'v[0-9]*' 2>/dev/null || echo 0.0.0)}
version=${version#v}
commit=$(git rev-parse --short=7 HEAD 2>/dev/null || echo unknown)
