package state

// RoundOf picks one kind of rotation out of the state.
type RoundOf func(*Rotation) *Round

func CredentialRound(r *Rotation) *Round { return &r.Credential }

func CertsRound(r *Rotation) *Round { return &r.Certs }

func CloudCARound(r *Rotation) *Round { return &r.CloudCA }

func SshRound(r *Rotation) *Round { return &r.SSH }

func EncryptionRound(r *Rotation) *Round { return &r.EncryptionKey }

func (of RoundOf) In(store *Store) Round { return *of(new(store.Cluster().Rotation)) }
