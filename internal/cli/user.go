package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"example.com/usher/internal/config"
	"example.com/usher/internal/sys"
)

const maxGroupCount = 65536 // the kernel's limit

// setUser resolves USER[:GROUP] as gosu and container engines do.
func (b *configBuilder) setUser(value string) error {
	userName, groupName, _ := strings.Cut(value, ":")
	userName, groupName = strings.TrimSpace(userName), strings.TrimSpace(groupName)
	if userName == "" {
		return errors.New("expected USER or USER:GROUP, by name or number")
	}
	for _, name := range [...]string{userName, groupName} {
		if _, ok := parseID(name); !ok && isDecimal(name) {
			return errors.New("expected an ID from 0 to 4294967294")
		}
	}
	user, err := lookupUser(userName, groupName != "")
	if err != nil {
		return err
	}
	groups, err := lookupGroups(user, groupName)
	if err != nil {
		return err
	}
	b.User = config.User{IsSet: true, UID: sys.UID(user.id), GID: groups[0], HomeEntry: b.StoreString("HOME=" + cmp.Or(user.home, "/"))}
	slices.Sort(groups)
	if groups = slices.Compact(groups); len(groups) > maxGroupCount {
		return fmt.Errorf("the user is in more than %d groups", maxGroupCount)
	}
	b.User.KeepGroups = user.id != 0 && uint32(os.Getuid()) == user.id && hasOnlyGroups(groups)
	b.SetGroups(groups)
	return nil
}

// lookupUser gives usher's own group to a number that has no entry. That is usually
// root's, so a malformed entry is an error unless the group is explicit.
func lookupUser(name string, hasGroup bool) (accountEntry, error) {
	id, isID := parseID(name)
	if isID {
		name = strconv.FormatUint(uint64(id), 10)
	}
	user, err := passwdFile.findEntry(name)
	switch isNotFound := errors.Is(err, errNotFound); {
	case isID && (isNotFound || err != nil && hasGroup):
		return accountEntry{id: id, gid: uint32(os.Getgid())}, nil
	case isNotFound:
		return user, errors.New("no such user in /etc/passwd; expected a name from that file, or a number")
	}
	return user, err
}

// lookupGroups returns the primary group first. An explicit group is the only one.
func lookupGroups(user accountEntry, name string) ([]sys.GID, error) {
	if id, isID := parseID(name); isID {
		return []sys.GID{sys.GID(id)}, nil
	}
	if name != "" {
		group, err := groupFile.findEntry(name)
		if errors.Is(err, errNotFound) {
			err = errors.New("no such group in /etc/group; expected a name from that file, or a number")
		}
		return []sys.GID{sys.GID(group.id)}, err
	}
	groups := []sys.GID{sys.GID(user.gid)}
	if user.name == "" {
		return groups, nil
	}
	err := groupFile.scanLines(func(line string) (done bool) {
		group, isValid := groupFile.parseEntry(line)
		for member := range strings.SplitSeq(group.members, ",") {
			if isValid && strings.TrimSpace(member) == user.name {
				groups = append(groups, sys.GID(group.id))
			}
		}
		return false
	})
	return groups, err
}

// hasOnlyGroups reports whether each of usher's supplementary groups is in groups.
func hasOnlyGroups(groups []sys.GID) bool {
	current, err := os.Getgroups()
	return err == nil && !slices.ContainsFunc(current, func(gid int) bool { return !slices.Contains(groups, sys.GID(gid)) })
}
