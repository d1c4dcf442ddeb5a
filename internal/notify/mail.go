package notify

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"net/smtp"
	"net/textproto"
	"strconv"
	"strings"
	"time"
)

const (
	mailTimeout = 30 * time.Second
	// implicitTLSPort takes TLS from the first byte; on others it is used if the server offers it.
	implicitTLSPort = "465"
)

var errNoMail = errors.New("mail is not configured")

// MailConfig says how mail is sent.
type MailConfig struct {
	Server   string `env:"MAIL_SMTP_SERVER"`
	Port     string `env:"MAIL_SMTP_PORT" envDefault:"25"`
	User     string `env:"MAIL_SMTP_USER"`
	Password string `env:"MAIL_SMTP_PASS"`
	From     string `env:"MAIL_FROM"`
	To       string `env:"MAIL_TO"`
}

type mailer struct {
	MailConfig
	from *mail.Address
	to   []*mail.Address
}

func mailSink(c MailConfig) (_ *sink, err error) {
	if c.Server+c.From+c.To == "" {
		return nil, errNoMail
	}
	if c.Server == "" || c.From == "" || c.To == "" {
		return nil, errors.New("mail needs all of MAIL_SMTP_SERVER, MAIL_FROM and MAIL_TO")
	}
	m := &mailer{MailConfig: c}
	if host, port, err := net.SplitHostPort(c.Server); err == nil {
		m.Server, m.Port = host, port
	}
	if _, err := strconv.ParseUint(m.Port, 10, 16); err != nil {
		return nil, fmt.Errorf("MAIL_SMTP_PORT: %q is not a port", m.Port)
	}
	if m.from, err = mail.ParseAddress(c.From); err != nil {
		return nil, fmt.Errorf("MAIL_FROM: %q is not an address: %w", c.From, err)
	}
	if m.to, err = mail.ParseAddressList(c.To); err != nil {
		return nil, fmt.Errorf("MAIL_TO: %q is not a comma list of addresses: %w", c.To, err)
	}
	s := &sink{name: "mail", merges: true, secrets: []string{c.Password}}
	// A message for each recipient, so that one wrong address costs the others nothing.
	s.messages = func(events []Event) (messages []message) {
		d := newDigest(events)
		for _, to := range m.to {
			messages = append(messages, func(ctx context.Context) error { return m.send(ctx, to, d) })
		}
		return messages
	}
	return s, nil
}

func (m *mailer) send(ctx context.Context, to *mail.Address, d digest) error {
	ctx, cancel := context.WithTimeout(ctx, mailTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(m.Server, m.Port))
	if err != nil {
		return err
	}
	// The SMTP client knows no context. Closing the connection ends whatever it waits for.
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	client, err := m.login(conn)
	if err != nil {
		return err
	}
	err = m.write(client, to, d)
	if reply, ok := errors.AsType[*textproto.Error](err); ok && reply.Code >= 500 {
		return refusal{error: err, tries: 1}
	}
	if err == nil {
		_ = client.Quit() // the server has the message
	}
	return err
}

func (m *mailer) login(conn net.Conn) (*smtp.Client, error) {
	secure := &tls.Config{ServerName: m.Server}
	if m.Port == implicitTLSPort {
		conn = tls.Client(conn, secure)
	}
	client, err := smtp.NewClient(conn, m.Server)
	if err != nil {
		return nil, err
	}
	if offered, _ := client.Extension("STARTTLS"); offered {
		if err := client.StartTLS(secure); err != nil {
			return nil, err
		}
	}
	if m.User == "" {
		return client, nil
	}
	return client, client.Auth(smtp.PlainAuth("", m.User, m.Password, m.Server))
}

func (m *mailer) write(client *smtp.Client, to *mail.Address, d digest) error {
	if err := client.Mail(m.from.Address); err != nil {
		return err
	}
	if err := client.Rcpt(to.Address); err != nil {
		return err
	}
	data, err := client.Data()
	if err != nil {
		return err
	}
	domain := m.from.Address[strings.LastIndexByte(m.from.Address, '@'):]
	// The subject is the one that people's mail filters know.
	_, headerErr := fmt.Fprintf(data, "From: %s\r\nTo: %s\r\nSubject: Keel notification\r\nDate: %s\r\nMessage-ID: <%s%s>\r\n"+
		"Auto-Submitted: auto-generated\r\nMIME-Version: 1.0\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n",
		m.from, to, time.Now().Format(time.RFC1123Z), rand.Text(), domain)
	body := quotedprintable.NewWriter(data)
	_, bodyErr := fmt.Fprintf(body, "%s\n\n%s\n", d.title, d.text(maxMail, verbatim))
	return cmp.Or(headerErr, bodyErr, body.Close(), data.Close())
}
