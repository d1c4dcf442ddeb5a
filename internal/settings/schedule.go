package settings

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// ParseSchedule reads an interval ("@every 5m", "5m"), a descriptor ("@daily")
// or cron fields: five as usual, or six that begin with seconds. CRON_TZ=ZONE may
// come first. The result's Text reads back as the same schedule.
func ParseSchedule(text string) (Schedule, error) {
	schedule, err := parseSchedule(strings.Fields(text))
	if err != nil {
		return Schedule{}, fmt.Errorf(`%w; write a schedule such as "@every 5m", "@daily" or "30 3 * * mon-fri"`, err)
	}
	return schedule, nil
}

func parseSchedule(fields []string) (Schedule, error) {
	zone, prefix := time.Local, ""
	if len(fields) > 0 {
		variable, name, _ := strings.Cut(fields[0], "=")
		if strings.EqualFold(variable, "CRON_TZ") || strings.EqualFold(variable, "TZ") {
			var err error
			if zone, err = loadZone(name); err != nil {
				return Schedule{}, err
			}
			fields, prefix = fields[1:], "CRON_TZ="+zone.String()+" "
		}
	}
	text := strings.ToLower(strings.Join(fields, " "))
	interval, stated := strings.CutPrefix(text, "@every")
	if every, err := ParseDuration(interval); err == nil && every > 0 {
		return Schedule{Text: "@every " + strings.ReplaceAll(interval, " ", ""), Every: max(every.Truncate(time.Second), time.Second)}, nil
	} else if stated {
		return Schedule{}, errors.New("the interval must be a duration above zero")
	}

	if len(fields) >= 5 {
		fields[len(fields)-1] = sundayAsZero(fields[len(fields)-1])
	}
	parser := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)
	parsed, err := parser.Parse(strings.ToLower(strings.Join(fields, " ")))
	if err != nil {
		return Schedule{}, err
	}
	calendar, ok := parsed.(*cron.SpecSchedule)
	if !ok || min(calendar.Second, calendar.Minute, calendar.Hour, calendar.Dom, calendar.Month, calendar.Dow) == 0 {
		return Schedule{}, errors.New("a field is empty")
	}
	calendar.Location = time.UTC
	if calendar.Next(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return Schedule{}, errors.New("that date never comes")
	}
	calendar.Location = zone
	return Schedule{Text: prefix + text, Calendar: calendar}, nil
}

// sundayAsZero rewrites the weekday 7, which crontab has and the cron library lacks.
func sundayAsZero(field string) string {
	items := strings.Split(field, ",")
	for i, item := range items {
		if item == "7" {
			items[i] = "0"
		} else if from, found := strings.CutSuffix(item, "-7"); found {
			items[i] = from + "-6,0"
		}
	}
	return strings.Join(items, ",")
}

// unlikeKeel says how Keel would read a schedule, if not as Skeg does.
func unlikeKeel(text string, s Schedule) string {
	interval, stated := strings.CutPrefix(text, "@every ")
	_, err := time.ParseDuration(interval)
	switch {
	case strings.HasPrefix(s.Text, "CRON_TZ="), s.Every > 0 && (!stated || err != nil), text[0] == '@' && text != strings.ToLower(text):
		return fmt.Sprintf("Skeg reads this as %q, where Keel cannot read it", s.Text)
	case s.Every > 0:
		return ""
	case len(strings.Fields(text)) == 5:
		return fmt.Sprintf("Skeg reads five fields as ordinary cron, minutes first, where Keel reads the first as seconds; %q keeps Keel's times", s.Text+" *")
	default:
		return "Skeg first polls at the schedule's next time, where Keel also polls at start"
	}
}
